/*
 * Stands before runc in containerd's PATH, under the name "runc". For `create` and `exec` it takes the
 * container's NUMA memory policy from an annotation, adopts it, and becomes the real runc, so that the
 * container's processes inherit it.
 *
 * Every container of the node starts through here. So whatever goes wrong, runc is still run, and nothing
 * is printed: stderr is the container's. The agent reads the policy back and reports one that is missing.
 *
 * Build: cc -static -Os -s -o runc-wrapper runc_wrapper.c
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* "MODE:NODES", such as "32771:0,2-3". MODE is set_mempolicy's, with its flag bits. */
#define ANNOTATION "cotenant.dev/memory-policy"
/* runc_wrapper.py knows our file from somebody else's runc by this text. */
#define IDENTITY "cotenant-runc-wrapper"
#define MAX_SPEC_BYTES (64 << 20)
#define MAX_NODES 1024
#define WORD_BITS (8 * sizeof(unsigned long))

/* The JSON functions take a position in NUL-terminated text, and return a later one, or NULL for bad text. */

static const char *skip_space(const char *at)
{
	return at + strspn(at, " \t\r\n");
}

static const char *skip_string(const char *at)
{
	for (at++; *at != '"'; at++) {
		if (*at == '\\')
			at++;
		if (!*at)
			return NULL;
	}
	return at + 1;
}

/* Stops at the comma or bracket after the value. Counts depth, so that nesting costs no stack. */
static const char *skip_value(const char *at)
{
	size_t depth = 0;

	while (at && *at) {
		if (*at == '"') {
			at = skip_string(at);
			continue;
		}
		if (depth == 0 && strchr(",]}", *at))
			return at;
		if (strchr("[{", *at))
			depth++;
		else if (strchr("]}", *at))
			depth--;
		at++;
	}
	return NULL;
}

/* Finds a direct member's value. A text search would also match a pod's arguments and environment. */
static const char *find_member(const char *at, const char *quoted_name)
{
	if (!at || *(at = skip_space(at)) != '{')
		return NULL;
	do {
		const char *name = skip_space(at + 1);

		if (*name != '"' || !(at = skip_string(name)) || *(at = skip_space(at)) != ':')
			return NULL;
		if (!strncmp(name, quoted_name, strlen(quoted_name)))
			return skip_space(at + 1);
		at = skip_value(at + 1);
	} while (at && *at == ',');
	return NULL;
}

static bool take_number(const char **at, unsigned long below, unsigned long *number)
{
	char *end;

	if (**at < '0' || **at > '9')
		return false;
	*number = strtoul(*at, &end, 10);
	*at = end;
	return *number < below;
}

static bool take(const char **at, char wanted)
{
	if (**at != wanted)
		return false;
	++*at;
	return true;
}

static void adopt_policy(const char *at)
{
	unsigned long mode, first, last, nodes[MAX_NODES / WORD_BITS] = {0};

	if (!at || !take(&at, '"') || !take_number(&at, 1 << 16, &mode) || !take(&at, ':'))
		return;
	if (*at != '"') {
		do {
			if (!take_number(&at, MAX_NODES, &first))
				return;
			last = first;
			if (take(&at, '-') && (!take_number(&at, MAX_NODES, &last) || last < first))
				return;
			for (; first <= last; first++)
				nodes[first / WORD_BITS] |= 1UL << first % WORD_BITS;
		} while (take(&at, ','));
	}
	/* The kernel reads one bit fewer than it is told. */
	if (*at == '"')
		syscall(SYS_set_mempolicy, mode, nodes, MAX_NODES + 1UL);
}

/* `exec` is not told the bundle, but containerd keeps runc's log in it for every command. */
static char *read_spec(const char *log)
{
	const char *slash = strrchr(log, '/');
	char path[PATH_MAX], *text = NULL;
	struct stat file;
	int fd;

	if (!slash || snprintf(path, sizeof path, "%.*s/config.json", (int)(slash - log), log) >= PATH_MAX)
		return NULL;
	if ((fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
		return NULL;
	if (!fstat(fd, &file) && file.st_size <= MAX_SPEC_BYTES && (text = calloc(file.st_size + 1, 1)) &&
	    read(fd, text, file.st_size) != file.st_size)
		*text = '\0';
	close(fd);
	return text;
}

static bool takes_value(const char *option)
{
	return !strcmp(option, "--root") || !strcmp(option, "--log") || !strcmp(option, "--log-format") ||
	       !strcmp(option, "--criu") || !strcmp(option, "--rootless");
}

/* Returns the value of --log if the command starts a process in a container. */
static const char *log_of_starting_command(char **argument)
{
	const char *log = NULL;

	for (; *argument && **argument == '-'; argument++) {
		if (!strncmp(*argument, "--log=", strlen("--log=")))
			log = *argument + strlen("--log=");
		if (takes_value(*argument) && argument[1]) {
			if (!strcmp(*argument, "--log"))
				log = argument[1];
			argument++;
		}
	}
	return *argument && (!strcmp(*argument, "create") || !strcmp(*argument, "exec")) ? log : NULL;
}

/* Puts the runc of PATH's next folder into `path`. Relative folders are skipped, as containerd skips them. */
static bool next_runc(const char **folders, char path[PATH_MAX], struct stat *file)
{
	while (**folders) {
		const char *folder = *folders;
		size_t length = strcspn(folder, ":");

		*folders += length + (folder[length] == ':');
		if (*folder == '/' && snprintf(path, PATH_MAX, "%.*s/runc", (int)length, folder) < PATH_MAX &&
		    !stat(path, file))
			return true;
	}
	return false;
}

static bool same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* Looks only beyond our own place in PATH, so that two wrappers cannot call each other for ever. */
static void become_runc(char **arguments)
{
	const char *folders = getenv("PATH") ?: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
	struct stat self = {0}, file;
	char path[PATH_MAX];

	if (stat("/proc/self/exe", &self))
		stat(arguments[0], &self);
	for (const char *rest = folders; next_runc(&rest, path, &file);) {
		if (same_file(&file, &self)) {
			folders = rest;
			break;
		}
	}
	arguments[0] = path;
	while (next_runc(&folders, path, &file))
		if (!same_file(&file, &self))
			execv(path, arguments);
}

int main(int count, char **arguments)
{
	const char *log;

	if (count < 1)
		return 127;
	if (count == 2 && !strcmp(arguments[1], "--" IDENTITY))
		return puts(IDENTITY) < 0;
	if ((log = log_of_starting_command(arguments + 1)))
		adopt_policy(find_member(find_member(read_spec(log), "\"annotations\""), "\"" ANNOTATION "\""));
	become_runc(arguments);
	fputs(IDENTITY ": no other runc in PATH; install one, or add its folder to containerd's PATH\n", stderr);
	return 127;
}
