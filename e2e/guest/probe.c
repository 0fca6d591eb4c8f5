/* Asks the kernel what no file shows. It shares no code with the product, whose work it checks. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SCHED_CORE 62

/* Prints "ID COOKIE" for each thread that still exists. 0 is the probe itself. */
static int cookies(char **threads)
{
	for (; *threads; threads++) {
		unsigned long long cookie;

		if (!prctl(SCHED_CORE, 0UL, atol(*threads), 0UL, &cookie))
			printf("%s %llu\n", *threads, cookie);
		else if (errno != ESRCH)
			return perror("prctl"), 1;
	}
	return 0;
}

/* Prints the mode, with its flag bits, and the node mask. */
static int mempolicy(void)
{
	unsigned long nodes[16] = {0};
	int mode;

	if (syscall(SYS_get_mempolicy, &mode, nodes, 8 * sizeof nodes, 0UL, 0UL))
		return perror("get_mempolicy"), 1;
	printf("%d %lu\n", mode, nodes[0]);
	return 0;
}

/* Takes memory that cannot be reclaimed without swap, and keeps it. */
static int hold(size_t mebibytes)
{
	char *memory = mmap(NULL, mebibytes << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return perror("mmap"), 1;
	for (size_t at = 0; at < mebibytes << 20; at += 4096)
		memory[at] = 1;
	puts("holding");
	fflush(stdout);
	return pause();
}

int main(int count, char **arguments)
{
	const char *command = count > 1 ? arguments[1] : "";

	/* A container's first process ignores a signal that it does not handle. */
	signal(SIGTERM, _exit);
	if (!strcmp(command, "cookies"))
		return cookies(arguments + 2);
	if (!strcmp(command, "mempolicy"))
		return mempolicy();
	if (!strcmp(command, "hold") && count == 3)
		return hold(atol(arguments[2]));
	if (!strcmp(command, "pause"))
		return pause();
	fputs("usage: probe cookies THREAD... | mempolicy | hold MIB | pause\n", stderr);
	return 2;
}
