// SPDX-License-Identifier: MIT
/* A .npz file is a ZIP archive of .npy files. The offsets here are those of PKWARE's APPNOTE. */
#include "data/array.h"

#include <limits.h>
#include <zlib.h>

#include <zdpu/zdpu.h>

#define LOCAL_MAGIC "PK\3\4"
#define LOCAL_SIZE 30
#define CENTRAL_MAGIC "PK\1\2"
#define CENTRAL_SIZE 46
#define END_MAGIC "PK\5\6"
#define END_SIZE 22
#define END64_MAGIC "PK\6\6"
#define END64_SIZE 56
#define LOCATOR_MAGIC "PK\6\7"
#define LOCATOR_SIZE 20

#define EXTRA_ZIP64 1
#define STORED 0
#define DEFLATED 8
#define MAX_DEFLATE_RATIO 1032
#define VERSION_NEEDED 20
#define FLAG_UTF8 0x800
#define JANUARY_1980 0x21

bool is_npz(const struct file *file)
{
	return file_starts_with(file, LOCAL_MAGIC) || file_starts_with(file, END_MAGIC);
}

static int bad_archive(struct zdpu_error *err)
{
	return fail(err, -EINVAL, "the .npz archive is cut off or damaged");
}

/* The @size bytes at @offset, if the file has them and they start with @magic. */
static uint8_t *record(const struct file *file, uint64_t offset, uint64_t size, const char *magic)
{
	if (offset > file->size || size > file->size - offset ||
	    memcmp(file->data + offset, magic, strlen(magic)))
		return NULL;
	return file->data + offset;
}

static bool find_directory(const struct file *file, uint64_t *offset, uint64_t *count)
{
	/* A comment of up to 64 KiB may follow the last record. */
	for (size_t back = END_SIZE; back <= MIN(file->size, END_SIZE + UINT16_MAX); back++) {
		const uint8_t *end = record(file, file->size - back, END_SIZE, END_MAGIC);
		const uint8_t *locator;

		if (!end)
			continue;
		*count = load_le(end + 10, 2);
		*offset = load_le(end + 16, 4);
		locator =
			record(file, file->size - back - LOCATOR_SIZE, LOCATOR_SIZE, LOCATOR_MAGIC);
		end = locator ? record(file, load_le(locator + 8, 8), END64_SIZE, END64_MAGIC) :
				NULL;
		if (end) {
			*count = load_le(end + 32, 8);
			*offset = load_le(end + 48, 8);
		}
		return true;
	}
	return false;
}

/* Fields that are all ones have their true values in an extra record. */
static void widen(struct npz_member *member, const uint8_t *extra, size_t size)
{
	uint64_t *fields[] = { &member->size, &member->packed_size, &member->offset };

	while (size >= 4) {
		size_t length = MIN(4 + load_le(extra + 2, 2), size), at = 4;

		for (size_t i = 0; load_le(extra, 2) == EXTRA_ZIP64 && i < ARRAY_SIZE(fields);
		     i++) {
			if (*fields[i] != UINT32_MAX || at + 8 > length)
				continue;
			*fields[i] = load_le(extra + at, 8);
			at += 8;
		}
		extra += length;
		size -= length;
	}
}

static int read_entry(struct npz *npz, uint64_t *offset, struct zdpu_error *err)
{
	const uint8_t *entry = record(npz->file, *offset, CENTRAL_SIZE, CENTRAL_MAGIC);
	size_t name_size, extra_size;
	struct npz_member member;

	if (!entry)
		return bad_archive(err);
	name_size = load_le(entry + 28, 2);
	extra_size = load_le(entry + 30, 2);
	if (!record(npz->file, *offset, CENTRAL_SIZE + name_size + extra_size, CENTRAL_MAGIC))
		return bad_archive(err);
	*offset += CENTRAL_SIZE + name_size + extra_size + load_le(entry + 32, 2);

	member = (struct npz_member){
		.name = need(strndup((const char *)entry + CENTRAL_SIZE, name_size)),
		.method = load_le(entry + 10, 2),
		.crc = load_le(entry + 16, 4),
		.packed_size = load_le(entry + 20, 4),
		.size = load_le(entry + 24, 4),
		.offset = load_le(entry + 42, 4),
	};
	widen(&member, entry + CENTRAL_SIZE + name_size, extra_size);
	if (has_suffix(member.name, ".npy")) {
		*strrchr(member.name, '.') = '\0';
		append(npz->members, npz->count, member);
	} else {
		free(member.name);
	}
	return 0;
}

int npz_open(struct npz *npz, const struct file *file, struct zdpu_error *err)
{
	uint64_t offset, count;
	int ret = 0;

	*npz = (struct npz){ .file = file };
	if (!find_directory(file, &offset, &count))
		return bad_archive(err);
	while (!ret && count--)
		ret = read_entry(npz, &offset, err);
	if (!ret && !npz->count)
		ret = fail(err, -EINVAL, "the archive has no .npy arrays; unpack it into a folder");
	if (ret)
		npz_fini(npz);
	return ret;
}

void npz_fini(struct npz *npz)
{
	for (size_t i = 0; i < npz->count; i++)
		free(npz->members[i].name);
	free(npz->members);
	*npz = (struct npz){ 0 };
}

size_t npz_find(const struct npz *npz, const char *name)
{
	size_t index = 0;

	while (index < npz->count && strcmp(npz->members[index].name, name) != 0)
		index++;
	return index;
}

struct phrase npz_names(const struct npz *npz)
{
	struct phrase list = { "" };

	for (size_t i = 0; i < npz->count; i++)
		list = phrase("%s%s'%s'", list.text, i ? ", " : "", npz->members[i].name);
	return list;
}

static bool unpack(const struct npz_member *member, uint8_t *packed, uint8_t *plain)
{
	z_stream stream = { .next_in = packed, .next_out = plain };
	int ret = inflateInit2(&stream, -MAX_WBITS);

	while (ret == Z_OK) {
		stream.avail_in = MIN(packed + member->packed_size - stream.next_in, INT_MAX);
		stream.avail_out = MIN(plain + member->size - stream.next_out, INT_MAX);
		ret = inflate(&stream, Z_NO_FLUSH);
	}
	inflateEnd(&stream);
	if (ret == Z_MEM_ERROR)
		out_of_memory();
	return ret == Z_STREAM_END && stream.next_out == plain + member->size;
}

int npz_read(const struct npz *npz, size_t index, struct array *array, struct zdpu_error *err)
{
	const struct npz_member *member = &npz->members[index];
	uint8_t *local = record(npz->file, member->offset, LOCAL_SIZE, LOCAL_MAGIC);
	uint8_t *data = NULL, *plain = NULL;
	int ret;

	*array = (struct array){ 0 };
	if (member->method != STORED && member->method != DEFLATED)
		return fail(err, -EINVAL, "ZIP method %d is not one that NumPy writes",
			    member->method);
	if (local)
		data = record(npz->file,
			      member->offset + LOCAL_SIZE + load_le(local + 26, 2) +
				      load_le(local + 28, 2),
			      member->packed_size, "");
	if (!data || member->size > SIZE_MAX / 2 ||
	    member->size > member->packed_size * (member->method == STORED ? 1 : MAX_DEFLATE_RATIO))
		return bad_archive(err);

	if (member->method == DEFLATED) {
		plain = xcalloc(member->size, 1);
		data = unpack(member, data, plain) ? plain : NULL;
	}
	if (!data || crc32_z(0, data, member->size) != member->crc)
		ret = bad_archive(err);
	else
		ret = npy_parse(array, data, member->size, err);
	if (ret || array->owned)
		free(plain);
	else
		array->owned = plain;
	return ret;
}

static void put_le(FILE *out, uint64_t value, int size)
{
	for (; size--; value >>= 8)
		fputc(value & 0xff, out);
}

/* The fields that a member's local header and its entry in the directory have in common. */
static void put_description(FILE *out, const struct npz_member *member)
{
	put_le(out, VERSION_NEEDED, 2);
	put_le(out, FLAG_UTF8, 2);
	put_le(out, STORED, 2);
	put_le(out, 0, 2); /* a fixed time and date, so that equal results are equal files */
	put_le(out, JANUARY_1980, 2);
	put_le(out, member->crc, 4);
	put_le(out, member->size, 4);
	put_le(out, member->size, 4);
	put_le(out, strlen(member->name), 2);
	put_le(out, 0, 2);
}

static void put_member(FILE *out, FILE *directory, const char *name, const struct array *array)
{
	struct npz_member member = { .name = xprintf("%s.npy", name), .offset = ftello(out) };
	size_t bytes = array->count * zdpu_type_size(array->dtype);
	struct document header;

	document_open(&header);
	npy_put_header(header.stream, array);
	document_close(&header);
	member.size = header.size + bytes;
	member.crc = crc32_z(crc32_z(0, (uint8_t *)header.data, header.size), array->data, bytes);

	fputs(LOCAL_MAGIC, out);
	put_description(out, &member);
	fputs(member.name, out);
	fwrite(header.data, 1, header.size, out);
	fwrite(array->data, 1, bytes, out);

	fputs(CENTRAL_MAGIC, directory);
	put_le(directory, VERSION_NEEDED, 2);
	put_description(directory, &member);
	put_le(directory, 0, 10); /* no comment, disk number or attributes */
	put_le(directory, member.offset, 4);
	fputs(member.name, directory);
	free(header.data);
	free(member.name);
}

int npz_write(const char *path, const char *const *names, const struct array *arrays, size_t count,
	      struct zdpu_error *err)
{
	struct document archive, directory;
	bool fits = count < UINT16_MAX;
	uint64_t start;

	document_open(&archive);
	document_open(&directory);
	for (size_t i = 0; i < count; i++) {
		fits &= strlen(names[i]) < UINT16_MAX - strlen(".npy");
		put_member(archive.stream, directory.stream, names[i], &arrays[i]);
	}
	start = ftello(archive.stream);
	document_close(&directory);
	fwrite(directory.data, 1, directory.size, archive.stream);
	free(directory.data);

	fputs(END_MAGIC, archive.stream);
	put_le(archive.stream, 0, 4);
	put_le(archive.stream, count, 2);
	put_le(archive.stream, count, 2);
	put_le(archive.stream, directory.size, 4);
	put_le(archive.stream, start, 4);
	put_le(archive.stream, 0, 2);
	if (fits && start < UINT32_MAX)
		return document_save(&archive, path, err);
	free(document_close(&archive));
	return fail(
		err, -EFBIG,
		"%s: the limits are 4 GiB, 65534 arrays and 65530 bytes in a name; run fewer samples at a time",
		path);
}
