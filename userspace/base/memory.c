// SPDX-License-Identifier: MIT
#include "base/memory.h"

#include <stdio.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#define ZDPU_SANITIZE_ADDRESS
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define ZDPU_SANITIZE_ADDRESS
#endif
#endif

/* AddressSanitizer sees an object's ends only if it has a block to itself. */
#ifdef ZDPU_SANITIZE_ADDRESS
#define ARENA_BLOCK_UNITS 0
#else
#define ARENA_BLOCK_UNITS 2048
#endif
#define ARENA_FIRST_UNITS 32
#define ARENA_GROWTH 8

struct zdpu_arena_block {
	struct zdpu_arena_block *next;
	size_t used, capacity; /* in units */
	max_align_t units[];
};

void *zdpu_calloc(size_t count, size_t size, struct zdpu_error *err)
{
	void *memory = NULL;
	size_t bytes;

	if (!check_mul_overflow(count, size, &bytes) && bytes <= PTRDIFF_MAX)
		memory = calloc(1, bytes ? bytes : 1);
	if (!memory)
		zdpu_no_memory(err);
	return memory;
}

char *zdpu_strdup(const char *string, struct zdpu_error *err)
{
	size_t size = strlen(string) + 1;
	char *copy = zdpu_calloc(size, 1, err);

	return copy ? memcpy(copy, string, size) : NULL;
}

void *zdpu_arena_alloc(struct zdpu_arena *arena, size_t count, size_t size, struct zdpu_error *err)
{
	struct zdpu_arena_block *block = arena->blocks;
	size_t bytes, units;

	if (check_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
		zdpu_no_memory(err);
		return NULL;
	}
	units = (bytes + sizeof(max_align_t) - 1) / sizeof(max_align_t);
	if (!block || block->capacity - block->used < units) {
		/* Each of a graph's kernels has an arena, and most need very little of it. */
		size_t grown = block ? ARENA_GROWTH * block->capacity : ARENA_FIRST_UNITS;
		size_t capacity = zdpu_max(units, zdpu_min(grown, ARENA_BLOCK_UNITS));

		block = zdpu_calloc(1, sizeof(*block) + capacity * sizeof(max_align_t), err);
		if (!block)
			return NULL;
		block->capacity = capacity;
		block->next = arena->blocks;
		arena->blocks = block;
	}
	block->used += units;
	return &block->units[block->used - units];
}

char *zdpu_arena_vprintf(struct zdpu_arena *arena, struct zdpu_error *err, const char *format,
			 va_list args)
{
	va_list measured;
	char *string;
	int length;

	va_copy(measured, args);
	length = vsnprintf(NULL, 0, format, measured);
	va_end(measured);
	length = zdpu_max(length, 0);
	string = zdpu_arena_alloc(arena, (size_t)length + 1, 1, err);
	if (string)
		vsnprintf(string, (size_t)length + 1, format, args);
	return string;
}

char *zdpu_arena_printf(struct zdpu_arena *arena, struct zdpu_error *err, const char *format, ...)
{
	va_list args;
	char *string;

	va_start(args, format);
	string = zdpu_arena_vprintf(arena, err, format, args);
	va_end(args);
	return string;
}

void zdpu_arena_fini(struct zdpu_arena *arena)
{
	while (arena->blocks) {
		struct zdpu_arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
}

/* @items is the address of a pointer of any type, hence the copies in and out. */
int zdpu_vec_grow(void *items, size_t *capacity, size_t needed, size_t size, struct zdpu_error *err)
{
	size_t count = *capacity * 2 + 4;
	size_t bytes;
	void *memory;

	if (count < needed)
		count = needed;
	if (check_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
		return zdpu_no_memory(err);
	memcpy(&memory, items, sizeof(memory));
	memory = realloc(memory, bytes);
	if (!memory)
		return zdpu_no_memory(err);
	memcpy(items, &memory, sizeof(memory));
	*capacity = count;
	return 0;
}
