// SPDX-License-Identifier: MIT
/* Damaged TFLite files are refused or read, and never followed outside their bytes. */
#include "formats/tflite/tflite.h"
#include "support.h"

static const char *const models[] = {
	"tflite/micro_speech_int8.tflite",
	"tflite/kws_dscnn_int8.tflite",
	"tflite/resnet8_int8.tflite",
	"tflite/blazeface_front_f16.tflite",
};

static struct zdpu_error err;

static bool imports(struct zdpu_blob *file)
{
	struct zdpu_graph *graph;

	err = (struct zdpu_error){ 0 };
	graph = zdpu_tflite_import(file, &(struct zdpu_import_options){ 0 }, &err);
	assert_true(graph || (err.code < 0 && err.message[0]));
	zdpu_graph_del(graph);
	return graph;
}

static struct zdpu_blob *first_bytes(const char *name, double share)
{
	char path[PATH_MAX];
	struct zdpu_blob *whole = zdpu_blob_map(model_path(path, name), &err), *part;

	assert_made(whole, &err);
	part = zdpu_blob_copy(whole->data, (size_t)(whole->size * share), &err);
	assert_made(part, &err);
	zdpu_blob_put(whole);
	return part;
}

static void cut_off_files_say_so(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		for (int percent = 0; percent < 100; percent += 3) {
			struct zdpu_blob *file = first_bytes(models[i], percent / 100.0);

			assert_false(imports(file));
			assert_message(&err, "cut off");
			zdpu_blob_put(file);
		}
	}
}

/* Offsets and counts are small words, which weights seldom are. */
static uint32_t *structural_word(uint64_t *seed, const struct zdpu_blob *file)
{
	for (;;) {
		uint32_t *word =
			(uint32_t *)file->data + random_next(seed) % (file->size / sizeof(*word));

		if (*word && (int32_t)*word > -0x100000 && (int32_t)*word < 0x100000)
			return word;
	}
}

static void changed_words_do_no_harm(void **state)
{
	static const int32_t values[] = { 0, 1, 2, 3, 4, 9, 100, -1, -2, INT32_MAX, INT32_MIN };
	const char *setting = getenv("ZDPU_MUTATIONS");
	long rounds = setting ? strtol(setting, NULL, 10) : 200, refused = 0;
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(models); i++) {
		struct zdpu_blob *file = first_bytes(models[i], 1);

		assert_true(imports(file));
		for (long round = 0; round < rounds; round++) {
			uint32_t *word = structural_word(&seed, file), old = *word;

			*word = values[random_between(&seed, 0, ARRAY_SIZE(values) - 1)];
			refused += !imports(file);
			*word = old;
		}
		zdpu_blob_put(file);
	}
	assert_true(refused > rounds);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cut_off_files_say_so),
		cmocka_unit_test(changed_words_do_no_harm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
