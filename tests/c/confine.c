/* confine RULE... -- COMMAND...
 * Runs a command under a seccomp filter that libseccomp builds, as systemd and Docker do.
 *
 * The first rule is the default action: allow, kill or errno. The others are:
 *   ACTION=CALL,CALL...  The action is allow, kill, trap, log, errno or enosys.
 *   families=N,N...      socket fails for every other address family.
 *   no-namespaces        clone fails with any flag for a new namespace.
 *   no-write-execute     Memory cannot be writable and executable, nor become executable.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint32_t action(const char *name) {
    if (!strcmp(name, "allow")) return SCMP_ACT_ALLOW;
    if (!strcmp(name, "kill")) return SCMP_ACT_KILL_PROCESS;
    if (!strcmp(name, "trap")) return SCMP_ACT_TRAP;
    if (!strcmp(name, "log")) return SCMP_ACT_LOG;
    if (!strcmp(name, "errno")) return SCMP_ACT_ERRNO(EPERM);
    if (!strcmp(name, "enosys")) return SCMP_ACT_ERRNO(ENOSYS);
    exit(125);
}

static void fail_with_bits(scmp_filter_ctx filter, int call, unsigned argument, uint64_t bits) {
    seccomp_rule_add(filter, action("errno"), call, 1, SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, bits));
}

static void allow_only_families(scmp_filter_ctx filter, char *list) {
    uint64_t allowed = 0;
    for (char *family; (family = strsep(&list, ","));) allowed |= 1ull << atoi(family);
    for (unsigned family = 1; family < 46; family++) {
        if (allowed >> family & 1) continue;
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_EQ, family));
    }
}

int main(int argc, char **argv) {
    if (argc < 4) return 125;
    scmp_filter_ctx filter = seccomp_init(action(argv[1]));
    char **word = argv + 2;
    for (; *word && strcmp(*word, "--"); word++) {
        char *list = *word, *rule = strsep(&list, "=");
        if (!strcmp(rule, "families")) {
            allow_only_families(filter, list);
        } else if (!strcmp(rule, "no-namespaces")) {
            int flags[] = {CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWIPC, CLONE_NEWUTS};
            for (unsigned at = 0; at < sizeof flags / sizeof *flags; at++) fail_with_bits(filter, SCMP_SYS(clone), 0, flags[at]);
        } else if (!strcmp(rule, "no-write-execute")) {
            fail_with_bits(filter, SCMP_SYS(mmap), 2, PROT_WRITE | PROT_EXEC);
            fail_with_bits(filter, SCMP_SYS(mprotect), 2, PROT_EXEC);
        } else {
            /* systemd's groups have calls of other processors too, which libseccomp refuses. */
            for (char *call; (call = strsep(&list, ","));) seccomp_rule_add(filter, action(rule), seccomp_syscall_resolve_name(call), 0);
        }
    }
    if (!*word || seccomp_load(filter)) return 125;
    execvp(word[1], word + 1);
    return 127;
}
