// A heat equation by way of virtual calls, a switch, exceptions, a signal and a child process.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

namespace heat {
struct Scheme {
    virtual double next(const double *u) const = 0;
};

struct Explicit : Scheme {
    double next(const double *u) const override { return u[0] + 0.25 * (u[-1] - 2 * u[0] + u[1]); }
};

__attribute__((noinline)) void sweep(const Scheme &scheme, std::vector<double> &u, int step) {
    std::vector<double> old = u;
    for (size_t i = 1; i + 1 < u.size(); i++) u[i] = scheme.next(&old[i]);
    switch (step % 7) {
    case 0: u[1] += 1; [[fallthrough]];
    case 1: u[2] *= 3; [[fallthrough]];
    case 2: u[3] -= 1; break;
    case 3: u[4] /= 3; break;
    case 4: u[5] += u[6]; break;
    case 5: throw std::runtime_error("again");
    }
}
} // namespace heat

static volatile int signals;

int main() {
    std::vector<double> u(40, 1.0);
    std::signal(SIGRTMIN, [](int) { signals = signals + 1; });
    for (int step = 0; step < 30; step++) try {
        heat::sweep(heat::Explicit(), u, step);
    } catch (const std::exception &) {
        std::raise(SIGRTMIN);
    }
    int status;
    if (!fork()) heat::sweep(heat::Explicit(), u, 0), _exit(7);
    wait(&status);
    std::printf("%d %d\n", signals, status);
    for (double value : u) std::printf("%a\n", value);
}
