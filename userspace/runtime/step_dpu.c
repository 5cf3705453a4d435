// SPDX-License-Identifier: MIT
/*
 * A step on a back end. Tensors live where the program wants them whenever they can, and a region
 * that holds nothing but one tensor is pointed at wherever that is: in another part's region, or
 * in the caller's memory. Anything else is copied.
 */
#include <string.h>

#include "isa/encode.h"
#include "runtime/hang.h"
#include "runtime/model.h"

/* AMD's loads pass the end of a region by a few bytes, which its runtime's pages absorb. */
#define OVERRUN_BYTES 64
#define PAGE_BYTES 4096

struct region {
	size_t low, high; /* the bytes that the instructions reach */
	size_t size;	  /* to allocate; 0 if nothing uses it */
	size_t bindings;
	bool written;
	struct zdpu_memory *constants;
	struct zdpu_memory mapped; /* the file's own bytes, where the host computes */
};

struct dpu_step {
	struct zdpu_backend *backend;
	const struct zdpu_program *program;
	struct zdpu_backend_program *loaded;
	struct region regions[ZDPU_REGIONS];
};

struct dpu_instance {
	struct zdpu_job *job;
	struct zdpu_memory *memories[ZDPU_REGIONS]; /* but for the constants */
};

static void reach(struct region *region, size_t low, size_t high)
{
	region->low = region->high ? zdpu_min(region->low, low) : low;
	region->high = zdpu_max(region->high, high);
}

static int scan_transfers(struct dpu_step *dpu, struct zdpu_error *err)
{
	struct zdpu_reader reader;
	int ret;

	zdpu_reader_init(&reader, NULL, dpu->program->code->data, dpu->program->code->size);
	while ((ret = zdpu_reader_next(&reader, err)) > 0) {
		const struct zdpu_load_insn *load = &reader.insn.load;
		const struct zdpu_save_insn *save = &reader.insn.save;

		if (reader.insn.opcode == ZDPU_INSN_LOAD) {
			reach(&dpu->regions[load->reg_id], load->ddr_addr, zdpu_load_extent(load));
		} else if (reader.insn.opcode == ZDPU_INSN_SAVE) {
			reach(&dpu->regions[save->reg_id], save->ddr_addr, zdpu_save_extent(save));
			dpu->regions[save->reg_id].written = true;
		}
	}
	return ret;
}

static int prepare_region(struct zdpu_run_step *step, int index, struct zdpu_error *err)
{
	struct dpu_step *dpu = step->prepared;
	const struct zdpu_program_region *declared = &dpu->program->regions[index];
	struct region *region = &dpu->regions[index];

	if (region->high > zdpu_round_up(declared->size + OVERRUN_BYTES, PAGE_BYTES))
		return zdpu_fail(err, -EFAULT,
				 "the program reaches byte %zu of region %d, which has %zu",
				 region->high, index, declared->size);
	if (declared->data && region->written)
		return zdpu_fail(err, -EFAULT, "the program writes to its constants, in region %d",
				 index);
	if (!region->high && !region->bindings)
		return 0;
	region->size = zdpu_max(zdpu_max(region->high, declared->size), 1);
	if (!declared->data) {
		step->model->info.request_device_bytes += region->size;
		return 0;
	}

	step->model->info.device_bytes += region->size;
	region->mapped = (struct zdpu_memory){ declared->data->data, declared->size };
	if (dpu->backend->on_host && region->size == declared->size)
		region->constants = &region->mapped;
	else
		region->constants = zdpu_memory_from(dpu->backend, region->size,
						     declared->data->data, declared->size, err);
	return region->constants ? 0 : err->code;
}

static struct zdpu_tensor **list_ports(struct zdpu_run_step *step,
				       const struct zdpu_binding *bindings, size_t count,
				       struct zdpu_error *err)
{
	struct zdpu_tensor **ports =
		zdpu_arena_alloc(&step->model->arena, count, sizeof(*ports), err);
	struct dpu_step *dpu = step->prepared;

	for (size_t i = 0; ports && i < count; i++) {
		ports[i] = bindings[i].tensor;
		dpu->regions[bindings[i].region].bindings++;
	}
	return ports;
}

static int dpu_prepare(struct zdpu_run_step *step, struct zdpu_error *err)
{
	struct zdpu_model *model = step->model;
	const struct zdpu_program *program = &model->exe->parts.items[step->part].program;
	struct dpu_step *dpu = zdpu_arena_alloc(&model->arena, 1, sizeof(*dpu), err);

	if (!dpu)
		return -ENOMEM;
	step->prepared = dpu;
	dpu->backend = model->device->backend;
	dpu->program = program;
	step->input_count = program->inputs.count;
	step->output_count = program->outputs.count;
	step->inputs = list_ports(step, program->inputs.items, step->input_count, err);
	step->outputs = list_ports(step, program->outputs.items, step->output_count, err);
	if (!step->inputs || !step->outputs || scan_transfers(dpu, err))
		return err->code;
	for (int i = 0; i < ZDPU_REGIONS; i++)
		if (prepare_region(step, i, err))
			return err->code;

	model->info.device_bytes += program->code->size;
	dpu->loaded = dpu->backend->ops->program_new(dpu->backend, &model->target,
						     program->code->data, program->code->size, err);
	return dpu->loaded ? 0 : err->code;
}

static void dpu_release(struct zdpu_run_step *step)
{
	struct dpu_step *dpu = step->prepared;

	if (dpu->loaded)
		dpu->backend->ops->program_del(dpu->loaded);
	for (int i = 0; i < ZDPU_REGIONS; i++)
		if (dpu->regions[i].constants != &dpu->regions[i].mapped)
			zdpu_memory_del(dpu->backend, dpu->regions[i].constants);
}

static bool margins(const struct dpu_step *dpu, const struct zdpu_binding *binding, bool output,
		    size_t *headroom, size_t *tailroom)
{
	const struct region *region = &dpu->regions[binding->region];
	int64_t end = binding->offset + zdpu_tensor_bytes(binding->tensor);

	*headroom = region->high ? zdpu_max((int64_t)binding->offset - (int64_t)region->low, 0) : 0;
	*tailroom = zdpu_max((int64_t)region->high - end, 0);
	return region->bindings == 1 && region->written == output;
}

bool zdpu_dpu_step_margins(const struct zdpu_run_step *step, size_t input, size_t *headroom,
			   size_t *tailroom)
{
	const struct dpu_step *dpu = step->prepared;

	return step->ops == &zdpu_dpu_step_ops &&
	       margins(dpu, &dpu->program->inputs.items[input], false, headroom, tailroom);
}

bool zdpu_dpu_step_reads_in_place(const struct zdpu_run_step *step, int region)
{
	const struct dpu_step *dpu = step->prepared;

	return step->ops == &zdpu_dpu_step_ops &&
	       dpu->regions[region].constants == &dpu->regions[region].mapped;
}

static char *place_of(const struct dpu_instance *instance, const struct zdpu_binding *binding)
{
	return (char *)instance->memories[binding->region]->data + binding->offset;
}

static struct zdpu_location location_of(const struct dpu_instance *instance,
					const struct zdpu_binding *binding)
{
	return (struct zdpu_location){ instance->memories[binding->region], binding->offset };
}

/* Of several programs that read a tensor, it lives with one that could not read it elsewhere. */
static void offer_home(const struct dpu_step *dpu, const struct dpu_instance *instance,
		       const struct zdpu_binding *binding, bool output, struct zdpu_value *value)
{
	size_t headroom, tailroom;
	bool needs = output || !margins(dpu, binding, false, &headroom, &tailroom) || headroom ||
		     tailroom;

	/* An input might not outlast the run in a region that is written. */
	if (binding->tensor->data || (!output && dpu->regions[binding->region].written))
		return;
	if (!value->home || (needs && !value->pinned)) {
		value->home = place_of(instance, binding);
		value->home_location = location_of(instance, binding);
		value->pinned = needs;
	}
}

static void dpu_instance_del(const struct zdpu_run_step *step, void *opaque)
{
	const struct dpu_step *dpu = step->prepared;
	struct dpu_instance *instance = opaque;

	if (instance->job)
		dpu->backend->ops->job_del(instance->job);
	for (int i = 0; i < ZDPU_REGIONS; i++)
		zdpu_memory_del(dpu->backend, instance->memories[i]);
	free(instance);
}

static int make_job(const struct dpu_step *dpu, struct dpu_instance *instance,
		    struct zdpu_error *err)
{
	instance->job = dpu->backend->ops->job_new(dpu->loaded, err);
	if (!instance->job)
		return err->code;
	for (int i = 0; i < ZDPU_REGIONS; i++) {
		const struct region *region = &dpu->regions[i];

		if (region->size && !region->constants) {
			instance->memories[i] =
				dpu->backend->ops->memory_new(dpu->backend, region->size, err);
			if (!instance->memories[i])
				return err->code;
		}
		instance->job->regions[i] = (struct zdpu_job_region){
			.memory = region->constants ?: instance->memories[i],
			.written = region->written,
		};
	}
	return 0;
}

static void *dpu_instance_new(const struct zdpu_run_step *step, struct zdpu_value *values,
			      struct zdpu_error *err)
{
	struct dpu_instance *instance = zdpu_calloc(1, sizeof(*instance), err);
	const struct dpu_step *dpu = step->prepared;

	if (!instance)
		return NULL;
	if (make_job(dpu, instance, err)) {
		dpu_instance_del(step, instance);
		return NULL;
	}
	zdpu_vec_for_each(binding, &dpu->program->inputs)
		offer_home(dpu, instance, binding, false, &values[binding->tensor->id]);
	zdpu_vec_for_each(binding, &dpu->program->outputs)
		offer_home(dpu, instance, binding, true, &values[binding->tensor->id]);
	return instance;
}

/* Points the binding's region at @location if it can, or else at the instance's own memory. */
static bool borrow(const struct dpu_step *dpu, struct dpu_instance *instance,
		   const struct zdpu_binding *binding, bool output, struct zdpu_location location)
{
	struct zdpu_job_region *region = &instance->job->regions[binding->region];
	size_t end = location.offset + zdpu_tensor_bytes(binding->tensor), headroom, tailroom;
	bool fits = location.memory && margins(dpu, binding, output, &headroom, &tailroom) &&
		    headroom <= location.offset && end + tailroom <= location.memory->size;

	region->memory = fits ? location.memory : instance->memories[binding->region];
	region->offset = fits ? (int64_t)location.offset - (int64_t)binding->offset : 0;
	return fits;
}

static int send_input(const struct dpu_step *dpu, struct dpu_instance *instance,
		      const struct zdpu_binding *binding, const struct zdpu_value *value,
		      struct zdpu_error *err)
{
	size_t bytes = zdpu_tensor_bytes(binding->tensor);
	struct zdpu_location location = value->home_location;

	if (borrow(dpu, instance, binding, false, value->caller_location))
		return 0;
	if (value->data != value->home || !borrow(dpu, instance, binding, false, location)) {
		location = location_of(instance, binding);
		if (value->data != place_of(instance, binding))
			memmove(place_of(instance, binding), value->data, bytes);
	}
	return zdpu_memory_sync(dpu->backend, location.memory, location.offset, bytes,
				ZDPU_SYNC_FOR_DEVICE, err);
}

static int send_inputs(const struct dpu_step *dpu, struct dpu_instance *instance,
		       const struct zdpu_value *values, struct zdpu_error *err)
{
	zdpu_vec_for_each(binding, &dpu->program->inputs)
		if (send_input(dpu, instance, binding, &values[binding->tensor->id], err))
			return err->code;
	return 0;
}

static int fetch_outputs(const struct dpu_step *dpu, struct dpu_instance *instance,
			 const struct zdpu_value *values, struct zdpu_error *err)
{
	zdpu_vec_for_each(binding, &dpu->program->outputs) {
		struct zdpu_memory *own = instance->memories[binding->region];
		void *wanted = values[binding->tensor->id].data;
		size_t bytes = zdpu_tensor_bytes(binding->tensor);

		if (instance->job->regions[binding->region].memory != own)
			continue;
		if (zdpu_memory_sync(dpu->backend, own, binding->offset, bytes, ZDPU_SYNC_FOR_CPU,
				     err))
			return err->code;
		if (wanted != place_of(instance, binding))
			memmove(wanted, place_of(instance, binding), bytes);
	}
	return 0;
}

static int dpu_run(const struct zdpu_run_step *step, void *opaque, const struct zdpu_value *values,
		   struct zdpu_part_stats *stats, struct zdpu_error *err)
{
	const struct dpu_step *dpu = step->prepared;
	const struct zdpu_backend_ops *ops = dpu->backend->ops;
	struct dpu_instance *instance = opaque;
	int ret;

	zdpu_vec_for_each(binding, &dpu->program->outputs)
		borrow(dpu, instance, binding, true, values[binding->tensor->id].caller_location);
	ret = send_inputs(dpu, instance, values, err) ?: ops->submit(instance->job, err);
	if (!ret) {
		ret = ops->wait(instance->job, stats, err);
		if (ret == -ETIMEDOUT)
			zdpu_explain_hang(step->model->exe->graph, dpu->program, stats, err);
	}
	if (ret || fetch_outputs(dpu, instance, values, err))
		return zdpu_wrap(err, "part %d", step->part);
	return 0;
}

const struct zdpu_step_ops zdpu_dpu_step_ops = {
	.prepare = dpu_prepare,
	.release = dpu_release,
	.instance_new = dpu_instance_new,
	.instance_del = dpu_instance_del,
	.run = dpu_run,
};
