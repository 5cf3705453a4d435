// SPDX-License-Identifier: MIT
#include "formats/keras/store.h"

#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The status of a program whose libraries are missing. */
#define EXIT_NOT_LOADED 127

/* Where the program is, seen from this library: once installed, and in the build tree. */
static const char *const reader_paths[] = { "zdpu/read-hdf5", "formats/keras/read-hdf5" };

static int not_installed(struct zdpu_error *err)
{
	return zdpu_fail(
		err, -ENOPKG,
		"this zdpu has no reader of Keras files; install the package zdpu-keras, or build with libhdf5");
}

static bool find_reader(char path[PATH_MAX])
{
	const char *slash;
	Dl_info self;

	slash = dladdr(reader_paths, &self) ? strrchr(self.dli_fname, '/') : NULL;
	for (size_t i = 0; slash && i < ARRAY_SIZE(reader_paths); i++) {
		snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname,
			 reader_paths[i]);
		if (!access(path, X_OK))
			return true;
	}
	return false;
}

/* Returns 0 or a positive errno, as posix_spawn() does. */
static int spawn(char *path, int channel, pid_t *child)
{
	posix_spawn_file_actions_t actions;
	int ret = posix_spawn_file_actions_init(&actions);

	if (ret)
		return ret;
	ret = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
	ret = ret ?: posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
	ret = ret ?: posix_spawn(child, path, &actions, NULL, (char *[]){ path, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	return ret;
}

/* If the reader ends early, its records will say why, or lack their end. */
static void exchange(int channel, const struct zdpu_blob *file, struct zdpu_buffer *records)
{
	char chunk[16384];
	ssize_t count;

	for (size_t sent = 0; sent < file->size; sent += zdpu_max(count, 0)) {
		count = send(channel, (char *)file->data + sent, file->size - sent, MSG_NOSIGNAL);
		if (count < 0 && errno != EINTR)
			break;
	}
	shutdown(channel, SHUT_WR);
	do {
		count = recv(channel, chunk, sizeof(chunk), 0);
		if (count > 0)
			zdpu_buffer_append(records, chunk, count);
	} while (!records->failed && (count > 0 || (count < 0 && errno == EINTR)));
}

int zdpu_hdf5_read(struct zdpu_hdf5 *store, const struct zdpu_blob *file, struct zdpu_error *err)
{
	int ends[2], status = 0, ret;
	char path[PATH_MAX];
	pid_t child;

	if (!find_reader(path))
		return not_installed(err);
	/* Unlike a pipe, a socket can be written without the risk of SIGPIPE. */
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return zdpu_fail_errno(err, "cannot start %s", path);
	ret = spawn(path, ends[1], &child);
	close(ends[1]);
	if (!ret)
		exchange(ends[0], file, &store->records);
	close(ends[0]);
	if (ret) {
		errno = ret;
		return zdpu_fail_errno(err, "cannot start %s", path);
	}
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_LOADED)
		return not_installed(err);
	return zdpu_buffer_status(&store->records, err) ?: zdpu_hdf5_index(store, err);
}

/* Gives the next @size bytes, or NULL if there are fewer. */
static char *take(const struct zdpu_buffer *records, size_t *at, size_t size)
{
	if (size > records->size - *at)
		return NULL;
	*at += size;
	return records->data + *at - size;
}

static bool is_whole(const struct zdpu_hdf5_entry *entry)
{
	struct zdpu_error err;

	if (entry->kind == ZDPU_HDF5_TEXTS)
		return !entry->size || !entry->data[entry->size - 1];
	return entry->kind != ZDPU_HDF5_ARRAY ||
	       (!zdpu_shape_check(&entry->shape, ZDPU_FLOAT32, &err) &&
		entry->size == zdpu_shape_elements(&entry->shape) * sizeof(float));
}

static bool take_entry(const struct zdpu_buffer *records, size_t *at, struct zdpu_hdf5_entry *entry)
{
	const char *bytes = take(records, at, sizeof(struct zdpu_hdf5_record));
	struct zdpu_hdf5_record record;
	uint32_t dims[ZDPU_MAX_RANK];
	char *name;

	if (!bytes)
		return false;
	memcpy(&record, bytes, sizeof(record));
	bytes = record.rank <= ZDPU_MAX_RANK ? take(records, at, record.rank * sizeof(*dims)) :
					       NULL;
	name = take(records, at, record.name_size);
	if (!bytes || !name || !record.name_size || name[record.name_size - 1])
		return false;
	*entry = (struct zdpu_hdf5_entry){ record.kind, name, { (int)record.rank } };
	memcpy(dims, bytes, record.rank * sizeof(*dims));
	for (int i = 0; i < entry->shape.rank; i++)
		entry->shape.dim[i] = dims[i];
	/* On Windows, some releases of Keras joined the parts of a path in the system's way. */
	while ((name = strchr(name, '\\')))
		*name = '/';
	entry->size = record.data_size;
	entry->data = take(records, at, entry->size);
	return entry->data && is_whole(entry);
}

static int compare_entries(const void *a, const void *b)
{
	return strcmp(((const struct zdpu_hdf5_entry *)a)->name,
		      ((const struct zdpu_hdf5_entry *)b)->name);
}

int zdpu_hdf5_index(struct zdpu_hdf5 *store, struct zdpu_error *err)
{
	struct zdpu_hdf5_entry entry;

	for (size_t at = 0; take_entry(&store->records, &at, &entry);) {
		if (entry.kind == ZDPU_HDF5_REFUSAL)
			return zdpu_fail(err, -EINVAL, "%s", entry.name);
		if (entry.kind == ZDPU_HDF5_END) {
			if (store->entries.count)
				qsort(store->entries.items, store->entries.count, sizeof(entry),
				      compare_entries);
			return 0;
		}
		if (zdpu_vec_push(&store->entries, entry, err))
			return -ENOMEM;
	}
	return zdpu_fail(err, -EINVAL, "the HDF5 file is cut off or damaged");
}

void zdpu_hdf5_fini(struct zdpu_hdf5 *store)
{
	zdpu_buffer_fini(&store->records);
	zdpu_vec_fini(&store->entries);
}

static int compare_key(const void *key, const void *entry)
{
	const char *const *parts = key, *name = ((const struct zdpu_hdf5_entry *)entry)->name;
	size_t length = strlen(parts[0]);

	return strncmp(parts[0], name, length) ?: strcmp(parts[1], name + length);
}

const struct zdpu_hdf5_entry *zdpu_hdf5_find(const struct zdpu_hdf5 *store,
					     enum zdpu_hdf5_kind kind, const char *group,
					     const char *name)
{
	const struct zdpu_hdf5_entry *entry = NULL;

	if (store->entries.count)
		entry = bsearch((const char *[]){ group, name }, store->entries.items,
				store->entries.count, sizeof(*entry), compare_key);
	return entry && entry->kind == kind ? entry : NULL;
}

const struct zdpu_hdf5_entry *zdpu_hdf5_next(const struct zdpu_hdf5 *store,
					     const struct zdpu_hdf5_entry *group,
					     const struct zdpu_hdf5_entry *entry)
{
	if (++entry == store->entries.items + store->entries.count)
		return NULL;
	return strncmp(entry->name, group->name, strlen(group->name)) ? NULL : entry;
}

const char *zdpu_hdf5_text(const struct zdpu_hdf5 *store, const char *group, const char *name)
{
	const struct zdpu_hdf5_entry *entry = zdpu_hdf5_find(store, ZDPU_HDF5_TEXTS, group, name);

	return entry && entry->size ? entry->data : NULL;
}
