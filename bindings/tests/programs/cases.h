// A program of named cases, of which its argument picks one.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stencilguard.h>

#define CASE(name) if (!strcmp(argv[1], #name) && (found = true))
#define CHECK(claim) ((claim) ? (void)0 : (printf("line %d: not %s\n", __LINE__, #claim), exit(1)))
#define FINISH(guard) (sg_finish(guard) == SG_OK ? (void)0 : (puts(sg_message(guard)), exit(1)))
