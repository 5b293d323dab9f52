/* Loaded into every program, so that this machine seems to be Ubuntu 24.04 in three ways:
 * bubblewrap has no overlays, Landlock is at ABI 4, and user namespaces do not nest. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LANDLOCK_ABI = 4, ASKS_FOR_VERSION = 1 };

/* Whether this program was started in a user namespace. AppArmor takes away the capabilities of
 * what bubblewrap starts, so another namespace is of no use to it. */
static bool is_confined;

/* Only the first user namespace maps every id. */
static bool is_in_user_namespace(void) {
    char map[256] = "";
    int file = open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t length = read(file, map, sizeof map - 1);
    close(file);
    return length > 0 && !strstr(map, "4294967295");
}

__attribute__((constructor)) static void start(int count, char **words) {
    is_confined = is_in_user_namespace();
    if (strcmp(program_invocation_short_name, "bwrap") != 0) return;
    for (int at = 1; at < count && strcmp(words[at], "--") != 0; at++) {
        if (strcmp(words[at], "--overlay-src") == 0) {
            fputs("bwrap: Unknown option --overlay-src\n", stderr);
            _exit(1);
        }
    }
}

long syscall(long number, ...) {
    long arguments[6];
    va_list list;
    va_start(list, number);
    for (int at = 0; at < 6; at++) arguments[at] = va_arg(list, long);
    va_end(list);

    if (number == SYS_landlock_create_ruleset && (int)arguments[2] == ASKS_FOR_VERSION) return LANDLOCK_ABI;
    bool makes_namespace = (number == SYS_clone || number == SYS_unshare) && (arguments[0] & CLONE_NEWUSER);
    if (makes_namespace && is_confined) {
        errno = EPERM;
        return -1;
    }
    static long (*real)(long, ...);
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

int unshare(int flags) { return (int)syscall(SYS_unshare, flags); }
