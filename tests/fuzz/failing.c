// SPDX-License-Identifier: MIT
/*
 * Starting again for each allocation would take quadratic time. So the process forks inside
 * malloc(): the child gets NULL and unwinds, and the parent goes on to the next allocation.
 * Threads do not survive a fork, so a scenario that has some does start again.
 */
#include "failing.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLERS 7
#define SEEN_BITS 24
#define CHILD_SECONDS 30

enum outcome {
	REPORTED = 0,
	ABSORBED = 64,
	FAULT
};

/* The allocator is called before AddressSanitizer is ready. */
#define EARLY __attribute__((no_sanitize("address", "undefined"), visibility("default")))

#ifdef SANITIZED
#define REAL(name) __interceptor_##name
size_t __sanitizer_get_current_allocated_bytes(void);
#define IN_USE() ((long)__sanitizer_get_current_allocated_bytes())
#else
#define REAL(name) __libc_##name
#define IN_USE() blocks
#endif

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *old, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);
void REAL(free)(void *memory);

static atomic_long blocks;

static struct {
	struct sweep *sweep;
	const char *name;
	enum scenario_kind kind;
	enum {
		IDLE,
		FORKING,
		NOTING,
		COUNTING
	} mode;
	long number, failing;
	bool is_child;
	void *callers[CALLERS]; /* of the latest allocation, or of the one that failed */
	int depth;
	long in_use;
	unsigned long digest;
} state;

/* A bit for each hash of callers, and for each allocation that a threaded scenario should fail. */
static unsigned char seen[1 << SEEN_BITS >> 3], wanted[1 << SEEN_BITS >> 3];

static bool test_and_set(unsigned char *bits, size_t index)
{
	bool was_set = bits[index / 8] >> index % 8 & 1;

	bits[index / 8] |= 1 << index % 8;
	return was_set;
}

static bool is_called_from(const char *function)
{
	Dl_info info;

	for (int i = 0; i < state.depth; i++)
		if (dladdr(state.callers[i], &info) && info.dli_sname &&
		    !strcmp(info.dli_sname, function))
			return true;
	return false;
}

static bool is_wanted(void)
{
	uint64_t hash = 0;

	for (int i = 0; i < state.depth; i++)
		hash = (hash + (uintptr_t)state.callers[i]) * 0x9e3779b97f4a7c15;
	if (state.sweep->distinct && test_and_set(seen, hash >> (64 - SEEN_BITS)))
		return false;
	/* The parser of json-c 0.16 does not check its allocations: see Documentation/limits.md. */
	return !is_called_from("json_tokener_parse_ex");
}

/* True in the child. The parent waits for it, and counts its outcome. */
static bool fork_child(void)
{
	pid_t child = fork();
	int status;

	if (!child) {
		state.is_child = true;
		alarm(CHILD_SECONDS);
		return true;
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		abort();
	state.sweep->failures++;
	if (WIFEXITED(status) && WEXITSTATUS(status) == ABSORBED) {
		state.sweep->absorbed++;
	} else if (status) {
		state.sweep->faults++;
		dprintf(STDERR_FILENO, "%s: allocation %ld: wait status 0x%x\n", state.name,
			state.number, status);
		if (state.mode == IDLE && state.depth)
			backtrace_symbols_fd(state.callers, state.depth, STDERR_FILENO);
	}
	return false;
}

static bool decide(void *caller)
{
	int mode = state.mode;
	void *frames[CALLERS + 3];
	int depth, first = 0;

	if (++state.number != state.failing && mode == COUNTING)
		return false;
	state.mode = IDLE;
	depth = backtrace(frames, CALLERS + 3);
	while (first < depth - 1 && frames[first] != caller)
		first++;
	state.depth = depth - first < CALLERS ? depth - first : CALLERS;
	memcpy(state.callers, frames + first, state.depth * sizeof(frames[0]));
	if (mode == COUNTING && is_called_from("pthread_getattr_np")) {
		/* AddressSanitizer is starting a thread, and would abort. Fail the next one. */
		state.failing = state.number + 1;
	} else if (mode == COUNTING || (mode == FORKING && is_wanted() && fork_child())) {
		errno = ENOMEM;
		return true;
	}
	if (mode == NOTING && is_wanted())
		test_and_set(wanted, state.number);
	state.mode = mode;
	return false;
}

#define ALLOCATE(call, is_new)                                                          \
	({                                                                              \
		bool fails = state.mode != IDLE && decide(__builtin_return_address(0)); \
		void *memory = fails ? NULL : (call);                                   \
		blocks += memory && (is_new);                                           \
		memory;                                                                 \
	})

EARLY void *malloc(size_t size)
{
	return ALLOCATE(REAL(malloc)(size), true);
}

EARLY void *calloc(size_t nmemb, size_t size)
{
	return ALLOCATE(REAL(calloc)(nmemb, size), true);
}

EARLY void *realloc(void *ptr, size_t size)
{
	return ALLOCATE(REAL(realloc)(ptr, size), !ptr);
}

EARLY void *aligned_alloc(size_t alignment, size_t size)
{
	return ALLOCATE(REAL(memalign)(alignment, size), true);
}

EARLY void free(void *ptr)
{
	blocks -= !!ptr;
	REAL(free)(ptr);
}

/* qsort() and the like have a slower way that needs no memory. */
static bool failed_in_system_library(void)
{
	Dl_info info;

	return dladdr(state.callers[0], &info) && !strstr(info.dli_fname, "libzdpu") &&
	       strstr(info.dli_fname, ".so");
}

static enum outcome complain(const char *what, const char *detail)
{
	dprintf(STDERR_FILENO, "%s: %s%s\n", state.name, what, detail);
	return FAULT;
}

/*
 * libzip 1.7 loses a small block when it cannot stack one source on another. tzset(), which it
 * calls, frees a name that it keeps for good and then cannot copy it again.
 */
static bool upsets_count_of_blocks(void)
{
	return is_called_from("zip_close") || is_called_from("zip_fopen_index_encrypted") ||
	       is_called_from("tzset");
}

static enum outcome judge(int ret, unsigned long digest, const struct zdpu_error *err)
{
	if (IN_USE() != state.in_use && !upsets_count_of_blocks())
		return complain("memory leaks", "");
	if (ret && (ret != -ENOMEM || err->code != ret || !strstr(err->message, "memory")))
		return complain("the error is another: ", err->message);
	if (ret)
		return REPORTED;
	if (digest != state.digest)
		return complain("there is no error, and the results are wrong", "");
	return failed_in_system_library() ? ABSORBED : complain("there is no error", "");
}

/* Only the parent returns. */
static void run(scenario_fn *scenario, const void *context, int mode)
{
	struct zdpu_error err = { 0 };
	unsigned long digest = 0;
	int ret;

	state.number = state.depth = 0;
	state.in_use = IN_USE();
	state.mode = mode;
	ret = scenario(context, &digest, &err);
	state.mode = IDLE;
	if (state.is_child) {
		enum outcome outcome = judge(ret, digest, &err);

		if (outcome == FAULT && mode == COUNTING)
			backtrace_symbols_fd(state.callers, state.depth, STDERR_FILENO);
		_exit(outcome);
	}
}

void sweep_scenario(struct sweep *sweep, const char *name, scenario_fn *scenario,
		    const void *context, enum scenario_kind kind)
{
	bool threads = kind == SCENARIO_THREADED;
	struct zdpu_error err;
	long count;

	/* This also lets libraries allocate what they keep for good. */
	backtrace(state.callers, CALLERS);
	state.digest = 0;
	if (scenario(context, &state.digest, &err))
		return;
	state.sweep = sweep;
	state.name = name;
	state.kind = kind;
	state.failing = 0;
	run(scenario, context, threads ? NOTING : FORKING);
	if (!threads)
		return;
	count = state.number;
	state.depth = 0;
	for (state.failing = 1; state.failing <= count; state.failing++) {
		state.number = state.failing;
		if (test_and_set(wanted, state.failing) && fork_child())
			run(scenario, context, COUNTING);
	}
	memset(wanted, 0, count / 8 + 1);
}
