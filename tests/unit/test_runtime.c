// SPDX-License-Identifier: MIT
/* Models, requests and their buffers. Threads are in test_scheduler.c. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <zdpu/preprocess.h>

#include "executables.h"
#include "isa/encode.h"
#include "isa/target.h"
#include "runtime/device.h"
#include "support.h"

#define BYTES (6 * 6 * 16)

static const char two_layers[] =
	"input %x: fix8@4[1,6,6,16]\n"
	"const %w: fix8@9[16,3,3,16] = random(1)\n"
	"%first: fix8@3 = conv(%x, %w) pad_before=[1,1] pad_after=[1,1] part=0\n"
	"%second: fix8@3 = max_pool(%first) kernel=[2,2] pad_after=[1,1] part=0\n"
	"output %second\n";

/* Outputs of every kind: of the DPU, of the CPU, twice the same, an input and a constant. */
static const char mixed[] =
	"input %x: fix8@4[1,6,6,16]\n"
	"const %w: fix8@7[16,1,1,16] = random(1)\n"
	"const %k: fix8@4[1,6,6,16] = random(2)\n"
	"%a: fix8@3 = conv(%x, %w) part=0\n"
	"%b: fix8@3 = conv(%a, %w) part=1\n"
	"%c: fix8@6 = tanh(%b) part=2\n"
	"%d: fix8@4 = add(%c, %x) part=3\n"
	"output %a\noutput %c\noutput %d\noutput %d as \"again\"\noutput %x\noutput %k\n";
#define MIXED_OUTPUTS 6

struct rig {
	struct zdpu_model *model;
	struct zdpu_request *request;
};

/*
 * A stand-in for a DPU, on top of the emulator. Its memory is not coherent: the device has a copy
 * of each buffer, so a missing sync gives wrong results.
 */
struct board_memory {
	struct zdpu_memory cpu, device;
};

static struct {
	struct zdpu_backend_ops ops;
	const struct zdpu_backend_ops *emu;
	bool refuses_import;
	const struct zdpu_part_stats *hang;
} board;

static struct zdpu_memory *board_memory_new(struct zdpu_backend *backend, size_t size,
					    struct zdpu_error *err)
{
	struct board_memory *memory = zdpu_calloc(1, sizeof(*memory) + 2 * size, err);

	assert_made(memory, err);
	memory->cpu = (struct zdpu_memory){ memory + 1, size };
	memory->device = (struct zdpu_memory){ (char *)(memory + 1) + size, size };
	return &memory->cpu;
}

static struct zdpu_memory *board_import(struct zdpu_backend *backend, int fd,
					struct zdpu_error *err)
{
	size_t size = lseek(fd, 0, SEEK_END);
	struct zdpu_memory *memory;

	if (board.refuses_import) {
		zdpu_error_set(err, -EINVAL, "not contiguous");
		return NULL;
	}
	memory = board_memory_new(backend, size, err);
	assert_int_equal(pread(fd, ((struct board_memory *)memory)->device.data, size, 0), size);
	memory->data = NULL;
	return memory;
}

static void board_memory_del(struct zdpu_backend *backend, struct zdpu_memory *memory)
{
	free(memory);
}

static int board_sync(struct zdpu_backend *backend, struct zdpu_memory *memory, size_t offset,
		      size_t size, enum zdpu_sync direction, struct zdpu_error *err)
{
	char *device = (char *)((struct board_memory *)memory)->device.data + offset;
	char *cpu = (char *)memory->data + offset;

	if (direction == ZDPU_SYNC_FOR_DEVICE)
		memcpy(device, cpu, size);
	else
		memcpy(cpu, device, size);
	return 0;
}

static int board_wait(struct zdpu_job *job, struct zdpu_part_stats *stats, struct zdpu_error *err)
{
	struct zdpu_job seen = *job;

	if (board.hang) {
		*stats = *board.hang;
		return zdpu_fail(err, -ETIMEDOUT, "the job hung");
	}
	for (int i = 0; i < ZDPU_REGIONS; i++)
		if (seen.regions[i].memory)
			seen.regions[i].memory =
				&((struct board_memory *)seen.regions[i].memory)->device;
	stats->cycles = 1234;
	return board.emu->wait(&seen, stats, err);
}

/* "emu", "ref" or "board". */
static struct zdpu_device *open_device(const char *name, uint64_t fingerprint)
{
	struct zdpu_device_options options = { sizeof(options), 1, fingerprint };
	bool is_board = !strcmp(name, "board");
	struct zdpu_error err;
	struct zdpu_device *device = zdpu_device_open(is_board ? "emu" : name, &options, &err);

	assert_made(device, &err);
	if (is_board) {
		board = (__typeof__(board)){ *device->backend->ops, device->backend->ops };
		board.ops.memory_new = board_memory_new;
		board.ops.memory_import = board_import;
		board.ops.memory_del = board_memory_del;
		board.ops.memory_sync = board_sync;
		board.ops.wait = board_wait;
		device->backend->ops = &board.ops;
		device->backend->on_host = false;
	}
	return device;
}

static struct rig rig_for_file(const char *name, struct zdpu_blob *file)
{
	struct zdpu_device *device = open_device(name, 0);
	struct rig rig = { load_file(device, file, NULL) };
	struct zdpu_error err;

	rig.request = zdpu_request_new(rig.model, &err);
	assert_made(rig.request, &err);
	zdpu_device_close(device);
	zdpu_blob_put(file);
	return rig;
}

static struct rig rig_for(const char *name, const char *text, const char *devices)
{
	return rig_for_file(name, file_of(image_from_text(text, devices)));
}

static void rig_fini(struct rig rig)
{
	zdpu_model_del(rig.model);
	zdpu_request_del(rig.request);
}

static void run(struct rig rig)
{
	struct zdpu_error err;

	assert_ok(zdpu_request_run(rig.request, &err), &err);
}

/* Runs both, @reference on @input and @rig on whatever it has. */
static void assert_agree(struct rig rig, struct rig reference, const void *input)
{
	const struct zdpu_port_info *port;

	memcpy(zdpu_request_input(reference.request, 0), input,
	       zdpu_model_input(reference.model, 0)->type.bytes);
	run(reference);
	run(rig);
	for (unsigned int i = 0; (port = zdpu_model_output(rig.model, i)); i++)
		assert_memory_equal(zdpu_request_output(rig.request, i),
				    zdpu_request_output(reference.request, i), port->type.bytes);
}

static void own_and_bound_buffers_agree(void **state)
{
	struct rig rig = rig_for(*state, mixed, "ddcd"), reference = rig_for("ref", mixed, "ddcd");
	static const int8_t zeroes[MIXED_OUTPUTS][BYTES];
	int8_t input[BYTES], outputs[MIXED_OUTPUTS][BYTES];
	struct zdpu_error err;
	uint64_t seed = 1;

	random_fill(&seed, input, BYTES);
	assert_ok(zdpu_request_set_input(rig.request, 0, ZDPU_FIX8, input, BYTES, &err), &err);
	assert_agree(rig, reference, input);
	assert_agree(rig, reference, input);

	assert_ok(zdpu_request_bind_input(rig.request, 0, input, BYTES, &err), &err);
	for (int i = 0; i < MIXED_OUTPUTS; i++) {
		assert_ok(zdpu_request_bind_output(rig.request, i, outputs[i], BYTES, &err), &err);
		assert_ptr_equal(zdpu_request_output(rig.request, i), outputs[i]);
		random_fill(&seed, input, BYTES);
		assert_agree(rig, reference, input);
	}

	memset(outputs, 0, sizeof(outputs));
	for (int i = 0; i < MIXED_OUTPUTS; i++)
		assert_ok(zdpu_request_bind_output(rig.request, i, NULL, 0, &err), &err);
	memcpy(zdpu_request_input(rig.request, 0), input, BYTES);
	assert_agree(rig, reference, input);
	assert_memory_equal(outputs, zeroes, sizeof(outputs));
	rig_fini(rig);
	rig_fini(reference);
}

static void parts_run_alone(void **state)
{
	struct rig rig = rig_for(*state, mixed, "ddcd"), reference = rig_for("ref", mixed, "ddcd");
	int8_t x[BYTES], made[4][BYTES];
	struct zdpu_error err;
	uint64_t seed = 2;

	random_fill(&seed, x, BYTES);
	for (int part = 0; part < 4; part++) {
		const void *inputs[] = { part ? made[part - 1] : x, x };

		assert_int_equal(zdpu_model_part(rig.model, part)->on_dpu, part != 2);
		assert_ok(zdpu_request_run_part(rig.request, part, inputs, (void *[]){ made[part] },
						&err),
			  &err);
	}
	assert_string_equal(zdpu_model_part_input(rig.model, 3, 1)->name, "x");
	assert_int_equal(zdpu_request_run_part(rig.request, 4, NULL, NULL, &err), -EINVAL);

	memcpy(zdpu_request_input(rig.request, 0), x, BYTES);
	assert_agree(rig, reference, x);
	assert_memory_equal(made[3], zdpu_request_output(reference.request, 2), BYTES);
	rig_fini(rig);
	rig_fini(reference);
}

/* Binds @input at @offset of a new buffer that ends @after it, and gives the call's result. */
static int bind_shared(struct rig rig, const void *input, size_t offset, size_t after)
{
	size_t bytes = zdpu_model_input(rig.model, 0)->type.bytes;
	int fd = memfd_create("frame", 0), ret;
	struct zdpu_error err;

	assert_int_equal(ftruncate(fd, offset + bytes + after), 0);
	assert_int_equal(pwrite(fd, input, bytes, offset), bytes);
	assert_int_equal(zdpu_request_bind_dmabuf(rig.request, 0, fd, offset + after + 1, &err),
			 -EINVAL);
	ret = zdpu_request_bind_dmabuf(rig.request, 0, fd, offset, &err);
	close(fd);
	return ret;
}

static void shared_buffers_are_read_in_place_or_copied(void **state)
{
	struct rig rig = rig_for(*state, two_layers, "d"),
		   reference = rig_for("ref", two_layers, "d");
	int8_t input[BYTES];
	struct zdpu_error err;
	uint64_t seed = 3;

	assert_int_equal(zdpu_request_bind_dmabuf(rig.request, 0, -1, 0, &err), -EBADF);
	for (int round = 0; round < 4; round++) {
		board.refuses_import = round % 2 && !strcmp(*state, "board");
		random_fill(&seed, input, BYTES);
		assert_int_equal(bind_shared(rig, input, round * 101, 0), !board.refuses_import);
		assert_agree(rig, reference, input);
	}
	rig_fini(rig);
	rig_fini(reference);

	/* Here the CPU reads it too. */
	rig = rig_for(*state, mixed, "ddcd");
	reference = rig_for("ref", mixed, "ddcd");
	assert_int_equal(bind_shared(rig, input, 64, 0), 0);
	assert_agree(rig, reference, input);
	rig_fini(rig);
	rig_fini(reference);
}

static struct rig rig_for_vendor(const char *device, const char *name)
{
	struct zdpu_error err;
	char path[PATH_MAX];
	struct zdpu_blob *file = zdpu_blob_map(model_path(path, name), &err);

	assert_made(file, &err);
	return rig_for_file(device, file);
}

/* The first layer of this one reads a little before and after its input. */
static void margins_of_vendor_programs_are_respected(void **state)
{
	const char *name = "xmodel/mnist_cnn4_b4096.xmodel";
	struct rig rig = rig_for_vendor(*state, name), reference = rig_for_vendor("ref", name);
	const struct zdpu_port_info *port = zdpu_model_input(rig.model, 0);
	struct zdpu_error err;
	int8_t input[28 * 28];
	uint64_t seed = 4;

	assert_in_range(port->headroom, 1, 64);
	for (int short_by = 0; short_by < 2; short_by++) {
		random_fill(&seed, input, sizeof(input));
		assert_int_equal(bind_shared(rig, input, port->headroom - short_by, port->tailroom),
				 !short_by);
		assert_agree(rig, reference, input);
	}
	assert_ok(zdpu_request_bind_input(rig.request, 0, input, sizeof(input), &err), &err);
	assert_agree(rig, reference, input);
	rig_fini(rig);
	rig_fini(reference);
}

static void floats_are_rounded_and_wrong_inputs_named(void **state)
{
	struct rig rig = rig_for("emu", two_layers, "d");
	float values[BYTES + 1] = { 1, -0.03125f, 0.03125f, 100, -100 };
	const int8_t expected[] = { 16, 0, 1, 127, -128 };
	struct zdpu_request *request = rig.request;
	struct zdpu_error err;

	assert_ok(zdpu_request_set_input(request, 0, ZDPU_FLOAT32, values, BYTES * 4, &err), &err);
	assert_memory_equal(zdpu_request_input(request, 0), expected, sizeof(expected));

	assert_int_equal(zdpu_request_set_input(request, 0, ZDPU_FIX8, values, 5, &err), -EINVAL);
	assert_message(&err, "'x' needs 576 bytes, but was given 5");
	assert_int_equal(zdpu_request_set_input(request, 0, ZDPU_INT32, values, 4, &err), -EINVAL);
	assert_message(&err, "cannot be made from int32");
	assert_int_equal(zdpu_request_bind_output(request, 0, values, 5, &err), -EINVAL);
	assert_int_equal(zdpu_request_bind_output(request, 1, values, BYTES, &err), -EINVAL);
	assert_message(&err, "no output 1");
	assert_int_equal(zdpu_model_find_output(rig.model, "second", &err), 0);
	assert_int_equal(zdpu_model_find_input(rig.model, "y", &err), -ENOENT);
	assert_message(&err, "it has 'x'");
	assert_null(zdpu_model_part(rig.model, 1));
	rig_fini(rig);
}

static void assert_pixels_skip(const char *planar, bool skips)
{
	const struct zdpu_preprocess how = { sizeof(how),
					     ZDPU_PREPROCESS_BGR,
					     1.0f / 255,
					     { 0.4f, 0.5f, 0.6f },
					     { 0.2f, 0.3f, 0.25f } };
	struct rig rig = rig_for("emu", planar, "d"), reference = rig_for("ref", planar, "d");
	struct zdpu_array array = zdpu_model_input(rig.model, 0)->type;
	float floats[3 * 5 * 7], zeroes[3 * 5 * 7] = { 0 };
	uint8_t pixels[5 * 7 * 3];
	struct zdpu_error err;
	uint64_t seed = 5;

	random_fill(&seed, pixels, sizeof(pixels));
	array.data = floats;
	assert_ok(zdpu_pixels_convert(&array, pixels, sizeof(pixels), 0, &how, &err), &err);
	assert_ok(zdpu_request_set_pixels(rig.request, 0, pixels, sizeof(pixels), 0, &how, &err),
		  &err);
	assert_agree(rig, reference, floats);
	assert_int_equal(zdpu_request_set_pixels(rig.request, 0, pixels, 9, 0, &how, &err),
			 -EINVAL);
	assert_agree(rig, reference, floats);

	/* The floats were never written, and count again once they are asked for. */
	assert_memory_equal(zdpu_request_input(rig.request, 0), skips ? zeroes : floats,
			    sizeof(zeroes));
	assert_agree(rig, reference, skips ? zeroes : floats);
	rig_fini(rig);
	rig_fini(reference);
}

#define PLANAR_MODEL(conversion)                                                          \
	"input %x: float32[1,3,5,7]\n" conversion "%q: fix8@5 = convert(%t) dtype=fix8\n" \
	"%y: fix8@5 = max_pool(%q) kernel=[1,1] part=0\n"                                 \
	"output %y\n"

static void pixels_skip_the_float_input(void **state)
{
	assert_pixels_skip(PLANAR_MODEL("%t = transpose(%x) perm=[0,2,3,1]\n"), true);
	assert_pixels_skip(PLANAR_MODEL("const %m: float32[3,1,1] = [0.3, -0.2, 0.1]\n"
					"const %s: float32[3] = [0.7, 1.3, -0.4]\n"
					"const %b: float32[3] = [0.5, 0, -1]\n"
					"const %k: float32[] = [0.9]\n"
					"%a = add(%m, %x)\n"
					"%n = transpose(%a) perm=[0,2,3,1]\n"
					"%f = affine(%n, %s, %b) axis=3\n"
					"%t = mul(%f, %k)\n"),
			   true);
	/* No table for a channel can add something else to each column. */
	assert_pixels_skip(PLANAR_MODEL("const %m: float32[7] = random(1)\n"
					"%a = add(%x, %m)\n"
					"%t = transpose(%a) perm=[0,2,3,1]\n"),
			   false);
}

/* With a range of -1 to 1, a pixel that nobody normalised can only be meant as the integer. */
static void a_quantized_input_takes_reals_and_pixels(void **state)
{
	static const char text[] = "input %x: int8[1,2,2,1]\n"
				   "const %s: float32[] = [0.0078125]\n"
				   "const %z: int8[] = [-10]\n"
				   "%y = dequantize_linear(%x, %s, %z) part=0\n"
				   "output %y\n";
	static const struct zdpu_preprocess centred = { sizeof(centred), .mean = { 100 },
							.std = { 64 } };
	static const uint8_t pixels[] = { 0, 68, 100, 255 };
	static const float reals[] = { -9, -0.5f, 0, 9 };
	static const int8_t levels[] = { -128, -74, -10, 127 }, raw[] = { -128, -60, -28, 127 };
	struct rig rig = rig_for("emu", text, "c");

	assert_int_equal(zdpu_request_set_pixels(rig.request, 0, pixels, 4, 0, &centred, NULL), 0);
	assert_memory_equal(zdpu_request_input(rig.request, 0), levels, 4);
	assert_int_equal(zdpu_request_set_pixels(rig.request, 0, pixels, 4, 0, NULL, NULL), 0);
	assert_memory_equal(zdpu_request_input(rig.request, 0), raw, 4);
	assert_int_equal(zdpu_request_set_input(rig.request, 0, ZDPU_FLOAT32, reals, 16, NULL), 0);
	assert_memory_equal(zdpu_request_input(rig.request, 0), levels, 4);
	rig_fini(rig);
}

static int try_load(uint64_t core, const struct zdpu_blob *file, uint32_t flags,
		    struct zdpu_error *err)
{
	struct zdpu_model_options options = { sizeof(options), flags };
	struct zdpu_device *device = open_device("emu", core);
	struct zdpu_model *model =
		zdpu_model_load_memory(device, file->data, file->size, &options, err);

	zdpu_model_del(model);
	zdpu_device_close(device);
	return model ? 0 : err->code;
}

static void a_mismatch_is_explained(void **state)
{
	struct zdpu_executable *exe = image_from_text(two_layers, "d");
	struct zdpu_blob *file;
	struct zdpu_error err;

	assert_ok(zdpu_fingerprint_parse("B4096-2.5", &exe->fingerprint, &err), &err);
	file = file_of(exe);
	assert_int_equal(
		try_load(zdpu_fingerprint_standard(0), file, ZDPU_MODEL_COMPATIBLE_TARGET, &err),
		ZDPU_ERROR_MISMATCH);
	assert_message(&err, "B4096");
	assert_message(&err, "B512");
	assert_int_equal(try_load(ZDPU_FINGERPRINT_B4096, file, 0, &err), ZDPU_ERROR_MISMATCH);
	assert_message(&err, "argmax");
	assert_ok(try_load(ZDPU_FINGERPRINT_B4096, file, ZDPU_MODEL_COMPATIBLE_TARGET, &err), &err);
	assert_int_equal(try_load(0, file, 1U << 20, &err), -EINVAL);
	zdpu_blob_put(file);
}

static void a_hang_is_traced_to_its_layer(void **state)
{
	struct rig rig = rig_for("board", two_layers, "d");
	const struct zdpu_part_info *part = zdpu_model_part(rig.model, 0);
	struct zdpu_part_stats counters = { 0 };
	struct zdpu_insn *insns;
	struct zdpu_error err;
	size_t count, stuck;
	char words[100];

	run(rig);
	assert_int_equal(zdpu_request_part_stats(rig.request, 0)->cycles, 1234);

	insns = zdpu_decode(part->code, part->code_bytes, &count, &err);
	assert_made(insns, &err);
	for (stuck = 0; stuck < count && insns[stuck].opcode != ZDPU_INSN_ALU; stuck++)
		counters.finished[zdpu_opcode_engine(insns[stuck].opcode)]++;
	free(insns);
	memcpy(counters.started, counters.finished, sizeof(counters.started));
	counters.started[ZDPU_ENGINE_MISC]++;

	board.hang = &counters;
	assert_int_equal(zdpu_request_run(rig.request, &err), -ETIMEDOUT);
	snprintf(words, sizeof(words),
		 "the misc engine stopped in instruction %zu (ALU) of layer 'second'", stuck);
	assert_message(&err, words);
	assert_message(&err, "part 0: the job hung");
	assert_message(&err, "the save engine stopped before instruction");
	board.hang = NULL;
	run(rig);
	rig_fini(rig);
}

static int never_runs(void *context, const struct zdpu_custom_call *call, struct zdpu_error *err)
{
	return -EIO;
}

static void unknown_operators_are_all_named(void **state)
{
	static const char text[] = "input %x: float32[4]\n"
				   "%a: float32[4] = custom(%x) text=\"One\" part=0\n"
				   "%b: float32[4] = custom(%a) text=\"Two\" part=0\n"
				   "%c: float32[4] = custom(%b) text=\"One\" part=0\n"
				   "output %c\n";
	struct zdpu_blob *file = file_of(image_from_text(text, "c"));
	struct zdpu_error err;

	assert_int_equal(try_load(0, file, 0, &err), -ENOTSUP);
	assert_message(&err, ": 'One', 'Two';");
	assert_ok(try_load(0, file, ZDPU_MODEL_ALLOW_UNKNOWN_OPS, &err), &err);
	zdpu_blob_put(file);
}

static void structures_of_other_versions_are_taken(void **state)
{
	struct {
		struct zdpu_custom_op op;
		uint64_t later;
	} newer = { { sizeof(newer), .type = "Op", .run = never_runs }, 1 };
	struct zdpu_device_options older = { sizeof(uint32_t), .fingerprint = 1 };
	struct zdpu_error err;
	struct zdpu_registry *registry = zdpu_registry_new(&err);
	struct zdpu_device *device = zdpu_device_open("emu", &older, &err);

	assert_made(registry && device, &err);
	assert_int_equal(zdpu_registry_add(registry, &newer.op, &err), -E2BIG);
	newer.later = 0;
	assert_ok(zdpu_registry_add(registry, &newer.op, &err), &err);
	assert_int_equal(zdpu_registry_add(registry, &newer.op, &err), -EEXIST);
	assert_int_equal(zdpu_registry_load_plugin(registry, "missing.so", &err), -ENOEXEC);
	assert_message(&err, "missing.so");

	older.size = 0;
	assert_null(zdpu_device_open("emu", &older, &err));
	assert_message(&err, "sizeof(struct zdpu_device_options)");
	assert_null(zdpu_device_open("gpu", NULL, &err));
	assert_message(&err, "no device 'gpu'");
	zdpu_device_close(device);
	zdpu_registry_del(registry);
}

#define ON(device, test)                                           \
	{                                                          \
#test " on " device, test, .initial_state = device \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON("emu", own_and_bound_buffers_agree),
		ON("ref", own_and_bound_buffers_agree),
		ON("board", own_and_bound_buffers_agree),
		ON("emu", parts_run_alone),
		ON("ref", parts_run_alone),
		ON("board", parts_run_alone),
		ON("emu", shared_buffers_are_read_in_place_or_copied),
		ON("board", shared_buffers_are_read_in_place_or_copied),
		ON("emu", margins_of_vendor_programs_are_respected),
		ON("board", margins_of_vendor_programs_are_respected),
		cmocka_unit_test(floats_are_rounded_and_wrong_inputs_named),
		cmocka_unit_test(pixels_skip_the_float_input),
		cmocka_unit_test(a_quantized_input_takes_reals_and_pixels),
		cmocka_unit_test(a_mismatch_is_explained),
		cmocka_unit_test(a_hang_is_traced_to_its_layer),
		cmocka_unit_test(unknown_operators_are_all_named),
		cmocka_unit_test(structures_of_other_versions_are_taken),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
