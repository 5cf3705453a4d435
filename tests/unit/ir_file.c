// SPDX-License-Identifier: MIT
#include "ir_file.h"

#include <stdio.h>
#include <stdlib.h>

#include "ir/text.h"

#define HEADING "\n## "

static const char *copy_of(struct ir_file *file, const char *text, size_t length)
{
	struct zdpu_error err;
	const char *copy = zdpu_arena_printf(&file->arena, &err, "%.*s", (int)length, text);

	assert_made(copy, &err);
	return copy;
}

static void add_case(struct ir_file *file, const char *start)
{
	const char *body = start + strcspn(start, "\n"), *end = strstr(body, HEADING);
	struct ir_case c = { copy_of(file, start, body - start),
			     copy_of(file, body, end ? (size_t)(end - body) : strlen(body)) };
	struct zdpu_error err;

	for (const char *at = strstr(c.text, "\n# "); at; at = strstr(at, "\n# ")) {
		at += strlen("\n# ");
		assert_ok(zdpu_vec_push(&c.comments, copy_of(file, at, strcspn(at, "\n")), &err),
			  &err);
	}
	assert_ok(zdpu_vec_push(&file->cases, c, &err), &err);
}

struct ir_file ir_file_read(const char *name)
{
	char relative[NAME_MAX], path[PATH_MAX];
	struct ir_file file = { 0 };
	struct zdpu_error err;
	struct zdpu_blob *blob;
	const char *text;

	snprintf(relative, sizeof(relative), "tests/ir/%s", name);
	blob = zdpu_blob_map(source_path(path, relative), &err);
	assert_made(blob, &err);
	text = copy_of(&file, blob->data, blob->size);
	zdpu_blob_put(blob);
	for (text = strstr(text, HEADING); text; text = strstr(text + 1, HEADING))
		add_case(&file, text + strlen(HEADING));
	assert_true(file.cases.count);
	return file;
}

void ir_file_fini(struct ir_file *file)
{
	zdpu_vec_for_each(c, &file->cases)
		zdpu_vec_fini(&c->comments);
	zdpu_vec_fini(&file->cases);
	zdpu_arena_fini(&file->arena);
}

int ir_file_run(const char *name, CMUnitTestFunction test)
{
	struct ir_file file = ir_file_read(name);
	struct zdpu_error err;
	struct CMUnitTest *tests =
		zdpu_arena_alloc(&file.arena, file.cases.count, sizeof(*tests), &err);
	int failures;

	assert_made(tests, &err);
	for (size_t i = 0; i < file.cases.count; i++)
		tests[i] = (struct CMUnitTest){ .name = file.cases.items[i].name,
						.test_func = test,
						.initial_state = &file.cases.items[i] };
	failures = _cmocka_run_group_tests(name, tests, file.cases.count, NULL, NULL);
	ir_file_fini(&file);
	return failures;
}

struct zdpu_graph *ir_case_graph(const struct ir_case *c)
{
	struct zdpu_error err;
	struct zdpu_graph *graph = zdpu_graph_from_text(c->text, &err);

	assert_made(graph, &err);
	return graph;
}

const char *ir_case_value(const struct ir_case *c, const char *key, const char *fallback)
{
	size_t length = strlen(key);

	zdpu_vec_for_each(comment, &c->comments)
		if (!strncmp(*comment, key, length) && !strncmp(*comment + length, ": ", 2))
			return *comment + length + 2;
	if (!fallback)
		fail_msg("the case '%s' has no line '# %s: '", c->name, key);
	return fallback ?: "";
}

long ir_case_number(const struct ir_case *c, const char *key)
{
	return strtol(ir_case_value(c, key, NULL), NULL, 10);
}
