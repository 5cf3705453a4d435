// SPDX-License-Identifier: MIT
/* Telling formats apart by their content, those that we can only give advice about included. */
#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "container/file.h"
#include "formats/import.h"
#include "formats/keras/keras.h"
#include "formats/xmodel/xmodel.h"

/* A zip file lists its members at its end, and they are named within this many bytes of it. */
#define ZIP_DIRECTORY_BYTES (1 << 20)
#define ZIP_FIRST_NAME 30

/* The first bytes of Protocol Buffers fields: the field's number times 8, plus its wire type. */
enum {
	FIELD_1_NUMBER = 0x08,
	FIELD_1_MESSAGE = 0x0a,
	FIELD_2_MESSAGE = 0x12,
};

#define HAS(file, offset, magic) has_bytes(file, offset, magic, sizeof(magic) - 1)

static bool has_bytes(const struct zdpu_blob *file, size_t offset, const char *magic, size_t size)
{
	return file->size >= offset + size && !memcmp((char *)file->data + offset, magic, size);
}

/* Where the varint at @offset ends. */
static size_t skip_varint(const struct zdpu_blob *file, size_t offset)
{
	const uint8_t *bytes = file->data;

	while (offset < file->size && bytes[offset] & 0x80)
		offset++;
	return offset + 1;
}

static int byte_at(const struct zdpu_blob *file, size_t offset)
{
	return offset < file->size ? ((const uint8_t *)file->data)[offset] : -1;
}

static bool zip_lists(const struct zdpu_blob *file, const char *name)
{
	size_t tail = zdpu_min(file->size, ZIP_DIRECTORY_BYTES);

	return HAS(file, 0, "PK\3\4") &&
	       memmem((char *)file->data + file->size - tail, tail, name, strlen(name));
}

/* The first member of a .keras file tells even one that is cut off, and so lists none. */
static bool is_keras(const struct zdpu_blob *file)
{
	return HAS(file, 0, ZDPU_HDF5_MAGIC) || zip_lists(file, "model.weights.") ||
	       (HAS(file, 0, "PK\3\4") &&
		HAS(file, ZIP_FIRST_NAME, "metadata.json{\"keras_version"));
}

/* Schema version 1, then a meta graph that opens with a message where ONNX has a producer's name.
 */
static bool is_saved_model(const struct zdpu_blob *file)
{
	return HAS(file, 0, "\x08\x01\x12") &&
	       byte_at(file, skip_varint(file, 3)) == FIELD_1_MESSAGE;
}

/* A list of nodes, each of which opens with its name and its operator. */
static bool is_frozen_graph(const struct zdpu_blob *file)
{
	size_t node = skip_varint(file, 1);
	int length = byte_at(file, node + 1);

	return byte_at(file, 0) == FIELD_1_MESSAGE && byte_at(file, node) == FIELD_1_MESSAGE &&
	       length > 0 && byte_at(file, node + 2 + length) == FIELD_2_MESSAGE;
}

/* Writers put fields in order, so the IR version comes first, and then another field of a model. */
static bool is_onnx(const struct zdpu_blob *file)
{
	int version = byte_at(file, 1), next = byte_at(file, 2);

	return byte_at(file, 0) == FIELD_1_NUMBER && version > 0 && version < 0x80 && next > 0 &&
	       strchr("\x12\x1a\x22\x28\x32\x3a\x42", next);
}

static bool is_text(const struct zdpu_blob *file)
{
	size_t at = 0;

	for (bool comment = false; at < file->size; at++) {
		int c = byte_at(file, at);

		comment = c == '#' || (comment && c != '\n');
		if (!comment && !isspace(c))
			break;
	}
	return HAS(file, at, "input %") || HAS(file, at, "const %") || HAS(file, at, "source ") ||
	       HAS(file, at, "note \"");
}

static int advise_saved_model(const char *folder, struct zdpu_error *err)
{
	return zdpu_fail(
		err, -ENOEXEC,
		"a TensorFlow SavedModel; export it to ONNX first:\n  python -m tf2onnx.convert --saved-model '%s' --output model.onnx",
		folder);
}

static int advise_pytorch(const char *what, const char *loading, const char *path,
			  struct zdpu_error *err)
{
	return zdpu_fail(
		err, -ENOEXEC,
		"%s; export the network to ONNX first, with an input of its own shape:\n  %s('%s'))\n  torch.onnx.export(model.eval(), (torch.zeros(1, 3, 224, 224),), 'model.onnx')",
		what, loading, path);
}

static int advise(const struct zdpu_blob *file, const char *path, struct zdpu_error *err)
{
	if (zip_lists(file, "/constants.pkl"))
		return zdpu_fail(
			err, -ENOEXEC,
			"a PyTorch TorchScript file; export it to ONNX first, with the PyTorch that saved it and an input of its own shape:\n  torch.onnx.export(torch.jit.load('%s'), (torch.zeros(1, 3, 224, 224),), 'model.onnx', dynamo=False)",
			path);
	if (zip_lists(file, "/archive_format") || zip_lists(file, "serialized_exported_program"))
		return zdpu_fail(
			err, -ENOEXEC,
			"a PyTorch exported program; export it to ONNX first:\n  torch.onnx.export(torch.export.load('%s'), f='model.onnx')",
			path);
	if (zip_lists(file, "/data.pkl") || HAS(file, 0, "\x80\x02\x8a\x0a"))
		return advise_pytorch("a PyTorch checkpoint", "model.load_state_dict(torch.load",
				      path, err);
	if (HAS(file, 4, "\0\0\0\0{\""))
		return advise_pytorch("PyTorch weights in safetensors form",
				      "model.load_state_dict(safetensors.torch.load_file", path,
				      err);
	if (is_saved_model(file))
		return advise_saved_model("FOLDER", err);
	if (is_frozen_graph(file))
		return zdpu_fail(
			err, -ENOEXEC,
			"a frozen TensorFlow graph; export it to ONNX first:\n  python -m tf2onnx.convert --graphdef '%s' --inputs NAME:0 --outputs NAME:0 --output model.onnx",
			path);
	if (HAS(file, 0, "version https://git-lfs"))
		return zdpu_fail(err, -ENOEXEC,
				 "a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
	return zdpu_fail(err, -ENOEXEC,
			 "not a model: the formats are ONNX, TFLite, Keras, .xmodel and .zdpu");
}

const char *zdpu_format_name(enum zdpu_format format)
{
	static const char *const names[] = {
		[ZDPU_FORMAT_ONNX] = "ONNX",	 [ZDPU_FORMAT_TFLITE] = "TFLite",
		[ZDPU_FORMAT_XMODEL] = "xmodel", [ZDPU_FORMAT_ZDPU] = "zdpu",
		[ZDPU_FORMAT_TEXT] = "text",	 [ZDPU_FORMAT_KERAS] = "Keras",
	};

	return names[format];
}

int zdpu_format_detect(const struct zdpu_blob *file, const char *path, enum zdpu_format *format,
		       struct zdpu_error *err)
{
	if (zdpu_is_container(file))
		*format = ZDPU_FORMAT_ZDPU;
	else if (HAS(file, 4, "TFL3"))
		*format = ZDPU_FORMAT_TFLITE;
	else if (is_keras(file))
		*format = ZDPU_FORMAT_KERAS;
	else if (is_onnx(file) && !is_saved_model(file))
		*format = ZDPU_FORMAT_ONNX;
	else if (is_text(file))
		*format = ZDPU_FORMAT_TEXT;
	else if (!is_frozen_graph(file) && zdpu_xmodel_kind(file) != ZDPU_XMODEL_NONE)
		*format = ZDPU_FORMAT_XMODEL;
	else
		return advise(file, path ?: "FILE", err);
	return 0;
}

static bool is_saved_model_folder(const char *path)
{
	int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool found;

	if (folder < 0)
		return false;
	found = !faccessat(folder, "saved_model.pb", F_OK, 0) ||
		!faccessat(folder, "saved_model.pbtxt", F_OK, 0);
	close(folder);
	return found;
}

struct zdpu_blob *zdpu_format_open(const char *path, enum zdpu_format *format,
				   struct zdpu_error *err)
{
	struct zdpu_blob *file;

	if (is_saved_model_folder(path)) {
		advise_saved_model(path, err);
		zdpu_wrap(err, "%s", path);
		return NULL;
	}
	file = zdpu_blob_map(path, err);
	if (file && zdpu_format_detect(file, path, format, err)) {
		zdpu_wrap(err, "%s", path);
		zdpu_blob_put(file);
		return NULL;
	}
	return file;
}
