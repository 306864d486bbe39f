/* Preloaded, it gives flock the rules of another file system. With LOCKS=nfs a shared lock needs a
 * descriptor that can read, and otherwise there are no locks. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int descriptor, int operation) {
    if (strcmp(getenv("LOCKS"), "nfs")) return errno = ENOSYS, -1;
    if (operation & LOCK_SH && (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY)
        return errno = EBADF, -1;
    return syscall(SYS_flock, descriptor, operation);
}
