// SPDX-License-Identifier: MIT
/* Making a set of samples, asking about it and reading it. finish.c has the checks in between. */
#include "runtime/samples/set.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/sized.h"
#include "runtime/request.h"

#define SAMPLES_FLAGS (ZDPU_SAMPLES_WATCH_RANGES | ZDPU_SAMPLES_KEEP_FRAMES)

int zdpu_samples_warn(struct zdpu_samples *samples, struct zdpu_error *err, const char *code,
		      const char *format, ...)
{
	struct zdpu_note *note = zdpu_arena_alloc(&samples->arena, 1, sizeof(*note), err);
	char spelled[sizeof(err->message)];
	va_list args;

	if (!note)
		return -ENOMEM;
	note->severity = ZDPU_SEVERITY_WARNING;
	note->code = code;
	zdpu_spell_options(spelled, sizeof(spelled), format);
	va_start(args, format);
	note->text = zdpu_arena_vprintf(&samples->arena, err, spelled, args);
	va_end(args);
	return note->text ? zdpu_vec_push(&samples->notes, note, err) : -ENOMEM;
}

const struct zdpu_note *zdpu_samples_take_note(struct zdpu_samples *samples)
{
	if (samples->notes_taken == samples->notes.count)
		return NULL;
	return samples->notes.items[samples->notes_taken++];
}

static int set_preprocess(struct zdpu_feed *feed, const struct zdpu_preprocess *preprocess,
			  struct zdpu_error *err)
{
	feed->port.preprocess = preprocess ? &feed->preprocess : NULL;
	return zdpu_sized_copy(&feed->preprocess, sizeof(feed->preprocess), preprocess,
			       "zdpu_preprocess", err);
}

static int init_feed(struct zdpu_samples *samples, size_t index, const struct zdpu_port_info *port,
		     struct zdpu_error *err)
{
	struct zdpu_feed *feed = &samples->feeds[index];

	*feed = (struct zdpu_feed){ .set = samples, .info.port = &feed->port, .port = *port };
	feed->port.name = zdpu_arena_printf(&samples->arena, err, "%s", port->name);
	return feed->port.name ? set_preprocess(feed, port->preprocess, err) : -ENOMEM;
}

static int init_set(struct zdpu_samples *samples, size_t input_count,
		    const struct zdpu_samples_options *options, struct zdpu_error *err)
{
	if (zdpu_sized_copy(&samples->options, sizeof(samples->options), options,
			    "zdpu_samples_options", err))
		return err->code;
	if (samples->options.flags & ~SAMPLES_FLAGS)
		return zdpu_fail(err, -EINVAL, "the samples flags 0x%x are unknown",
				 samples->options.flags & ~SAMPLES_FLAGS);
	samples->feeds =
		zdpu_arena_alloc(&samples->arena, input_count, sizeof(*samples->feeds), err);
	if (!samples->feeds)
		return -ENOMEM;
	samples->feed_count = input_count;
	return 0;
}

static struct zdpu_samples *kept_unless(struct zdpu_samples *samples, int failed)
{
	if (!failed)
		return samples;
	zdpu_samples_del(samples);
	return NULL;
}

struct zdpu_samples *zdpu_samples_new(const struct zdpu_port_info *const *inputs,
				      size_t input_count,
				      const struct zdpu_samples_options *options,
				      struct zdpu_error *err)
{
	struct zdpu_samples *samples;
	int ret;

	err = zdpu_error_or_local(err);
	samples = zdpu_calloc(1, sizeof(*samples), err);
	ret = samples ? init_set(samples, input_count, options, err) : -ENOMEM;
	for (size_t i = 0; !ret && i < input_count; i++)
		ret = init_feed(samples, i, inputs[i], err);
	return kept_unless(samples, ret);
}

static int find_unbatched_output(struct zdpu_samples *samples, const struct zdpu_model *model,
				 struct zdpu_error *err)
{
	for (size_t i = 0; samples->feed_count && i < model->outputs.count; i++) {
		const struct zdpu_port_info *output = &model->outputs.infos[i];

		if (zdpu_batch_of(&output->type) == zdpu_batch_of(&samples->feeds->port.type))
			continue;
		samples->unbatched_output =
			zdpu_arena_printf(&samples->arena, err, "%s", output->name);
		return samples->unbatched_output ? 0 : -ENOMEM;
	}
	return 0;
}

struct zdpu_samples *zdpu_samples_for_model(const struct zdpu_model *model,
					    const struct zdpu_samples_options *options,
					    struct zdpu_error *err)
{
	struct zdpu_samples *samples;
	int ret;

	err = zdpu_error_or_local(err);
	samples = zdpu_calloc(1, sizeof(*samples), err);
	ret = samples ? init_set(samples, model->inputs.count, options, err) : -ENOMEM;
	for (size_t i = 0; !ret && i < model->inputs.count; i++) {
		ret = init_feed(samples, i, &model->inputs.infos[i], err);
		samples->feeds[i].watch.limit = zdpu_input_limit(model, &model->inputs.infos[i]);
	}
	return kept_unless(samples, ret ?: find_unbatched_output(samples, model, err));
}

void zdpu_samples_del(struct zdpu_samples *samples)
{
	if (!samples)
		return;
	for (size_t i = 0; i < samples->feed_count; i++)
		zdpu_feed_fini(&samples->feeds[i]);
	zdpu_vec_fini(&samples->notes);
	zdpu_arena_fini(&samples->arena);
	free(samples);
}

/* NULL, with the error set, if there is no such input or it can no longer change. */
static struct zdpu_feed *open_feed(struct zdpu_samples *samples, unsigned int input,
				   struct zdpu_error *err)
{
	if (samples->finished)
		zdpu_error_set(err, -EBUSY, "the set of samples is finished, and cannot change");
	else if (input >= samples->feed_count)
		zdpu_error_set(err, -EINVAL, "there is no input %u: the model has %zu", input,
			       samples->feed_count);
	else
		return &samples->feeds[input];
	return NULL;
}

int zdpu_samples_set_preprocess(struct zdpu_samples *samples, unsigned int input,
				const struct zdpu_preprocess *preprocess, unsigned int channels,
				struct zdpu_error *err)
{
	struct zdpu_feed *feed;

	err = zdpu_error_or_local(err);
	feed = open_feed(samples, input, err);
	if (!feed)
		return err->code;
	if (feed->items)
		return zdpu_fail(err, -EBUSY, "input '%s' has data; set its preprocessing first",
				 feed->port.name);
	feed->given_channels = channels;
	return preprocess == &feed->preprocess ? 0 : set_preprocess(feed, preprocess, err);
}

static int add_to_all(struct zdpu_samples *samples, const char *path, struct zdpu_error *err)
{
	size_t served = 0;

	for (size_t i = 0; i < samples->feed_count; i++) {
		struct zdpu_feed *feed = open_feed(samples, i, err);

		if (feed && feed->has_own_data)
			continue;
		if (!feed || zdpu_feed_add_bundle(feed, path, err))
			return err->code;
		served++;
	}
	return served ? 0 : zdpu_fail(err, -EINVAL, "%s: no input is left for it", path);
}

int zdpu_samples_add_path(struct zdpu_samples *samples, unsigned int input, const char *path,
			  struct zdpu_error *err)
{
	struct zdpu_feed *feed;

	err = zdpu_error_or_local(err);
	if (input == ZDPU_ALL_INPUTS && samples->feed_count != 1)
		return add_to_all(samples, path, err);
	feed = open_feed(samples, input == ZDPU_ALL_INPUTS ? 0 : input, err);
	if (!feed)
		return err->code;
	feed->has_own_data = true;
	return zdpu_feed_add_path(feed, path, err);
}

static int add_memory(struct zdpu_samples *samples, unsigned int input,
		      struct zdpu_feed_source *source, struct zdpu_error *err)
{
	struct zdpu_feed *feed = open_feed(samples, input, err);

	if (!feed)
		return err->code;
	feed->has_own_data = true;
	return zdpu_feed_add_memory(feed, source, err);
}

int zdpu_samples_add_array(struct zdpu_samples *samples, unsigned int input,
			   const struct zdpu_array *array, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	if (array->dtype == ZDPU_FIX8)
		return zdpu_fail(err, -EINVAL, "give the integers of a fix8 input as ZDPU_INT8");
	return zdpu_array_check(array, err) ?:
		       add_memory(samples, input, &(struct zdpu_feed_source){ .array = *array },
				  err);
}

int zdpu_samples_add_picture(struct zdpu_samples *samples, unsigned int input,
			     const struct zdpu_picture *picture, struct zdpu_error *err)
{
	err = zdpu_error_or_local(err);
	if (!picture->pixels)
		return zdpu_fail(err, -EINVAL, "the picture has no pixels");
	return add_memory(samples, input, &(struct zdpu_feed_source){ .picture = *picture }, err);
}

const struct zdpu_samples_info *zdpu_samples_info(const struct zdpu_samples *samples)
{
	return &samples->info;
}

const struct zdpu_samples_input *zdpu_samples_input(const struct zdpu_samples *samples,
						    unsigned int input)
{
	return input < samples->feed_count ? &samples->feeds[input].info : NULL;
}

/* An input that has another batch than the first is seen by the start of the sample's run. */
static size_t item_of(const struct zdpu_samples *samples, const struct zdpu_feed *feed,
		      size_t sample)
{
	size_t batch = zdpu_batch_of(&feed->port.type);

	if (batch == samples->info.batch * feed->sample_items)
		return sample * feed->sample_items;
	return sample / samples->info.batch * batch;
}

const struct zdpu_sample_source *zdpu_samples_source(const struct zdpu_samples *samples,
						     unsigned int input, size_t sample)
{
	const struct zdpu_feed *feed;

	if (input >= samples->feed_count || sample >= samples->info.count)
		return NULL;
	feed = &samples->feeds[input];
	return &zdpu_feed_find(feed, item_of(samples, feed, sample))->info;
}

int zdpu_samples_name(const struct zdpu_samples *samples, size_t sample, char *name, size_t size)
{
	const struct zdpu_sample_source *info = zdpu_samples_source(samples, 0, sample);
	const struct zdpu_feed_source *source;
	size_t step;

	if (!info || !info->path)
		return snprintf(name, size, "sample %zu", sample);
	source = container_of(info, struct zdpu_feed_source, info);
	step = samples->feeds->sample_items;
	if (source->items == step)
		return snprintf(name, size, "%s", info->path);
	return snprintf(name, size, "%s[%zu]", info->path, sample - source->first / step);
}

int zdpu_samples_has_file(const struct zdpu_samples *samples, const char *path)
{
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return 0;
	for (size_t i = 0; i < samples->feed_count; i++) {
		zdpu_vec_for_each(source, &samples->feeds[i].sources) {
			if (source->info.path && source->device == status.st_dev &&
			    source->inode == status.st_ino)
				return 1;
		}
	}
	return 0;
}

void zdpu_samples_joined_type(const struct zdpu_samples *samples, const struct zdpu_array *output,
			      struct zdpu_array *joined)
{
	const struct zdpu_samples_info *info = &samples->info;
	size_t rows = output->rank ? output->shape[0] : 1;
	size_t all = rows == info->batch ? info->count : rows * info->runs;

	*joined = *output;
	joined->data = NULL;
	joined->rank = output->rank ?: all > 1;
	joined->shape[0] = joined->rank ? (int64_t)all : 0;
	joined->bytes = rows ? output->bytes / rows * all : 0;
}

int zdpu_samples_expect_finished(const struct zdpu_samples *samples, struct zdpu_error *err)
{
	if (!samples->finished)
		return zdpu_fail(err, -EINVAL, "the set of samples needs zdpu_samples_finish()");
	return 0;
}

static int expect_run(const struct zdpu_samples *samples, size_t run, struct zdpu_error *err)
{
	if (zdpu_samples_expect_finished(samples, err))
		return err->code;
	if (run >= samples->info.runs)
		return zdpu_fail(err, -EINVAL, "there is no run %zu: the samples fill %zu", run,
				 samples->info.runs);
	return 0;
}

int zdpu_samples_read(struct zdpu_samples *samples, size_t run, void *const *data,
		      struct zdpu_error *err)
{
	int ret;

	err = zdpu_error_or_local(err);
	ret = expect_run(samples, run, err);
	for (size_t i = 0; !ret && i < samples->feed_count; i++)
		ret = zdpu_feed_read(&samples->feeds[i], run, data[i], err);
	return ret;
}

static bool suits_model(const struct zdpu_samples *samples, const struct zdpu_model *model)
{
	for (size_t i = 0; i < samples->feed_count && i < model->inputs.count; i++) {
		const struct zdpu_array *ours = &samples->feeds[i].port.type;
		const struct zdpu_array *theirs = &model->inputs.infos[i].type;

		if (ours->dtype != theirs->dtype || ours->position != theirs->position ||
		    ours->bytes != theirs->bytes)
			return false;
	}
	return samples->feed_count == model->inputs.count;
}

/* The picture, if any, from which the first item of a run was made. */
static struct zdpu_origin origin_of(const struct zdpu_feed *feed, size_t run)
{
	const struct zdpu_sample_source *source =
		&zdpu_feed_find(feed, run * zdpu_batch_of(&feed->port.type) % feed->items)->info;

	return (struct zdpu_origin){ source->width, source->height, source->fit };
}

int zdpu_samples_set_inputs(struct zdpu_samples *samples, size_t run, struct zdpu_request *request,
			    struct zdpu_error *err)
{
	int ret;

	err = zdpu_error_or_local(err);
	if (!suits_model(samples, request->model))
		return zdpu_fail(err, -EINVAL, "the samples are for a model with other inputs");
	ret = expect_run(samples, run, err) ?: zdpu_request_expect_idle(request, err);
	for (size_t i = 0; !ret && i < samples->feed_count; i++) {
		struct zdpu_feed *feed = &samples->feeds[i];
		const void *data = zdpu_feed_find_in_place(feed, run);

		if (data)
			ret = zdpu_request_bind_input(request, i, data, feed->port.type.bytes, err);
		else
			ret = zdpu_feed_read(feed, run, zdpu_request_input(request, i), err);
		if (!ret)
			request->inputs[i].origin = origin_of(feed, run);
	}
	return ret;
}
