// SPDX-License-Identifier: MIT
/* VART's runner for a DPU subgraph. libvart-runner loads it by the name of this library. */
#include <algorithm>
#include <chrono>
#include <climits>
#include <cmath>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include <vart/runner_ext.hpp>
#include <xir/attrs/attrs.hpp>
#include <xir/tensor/tensor.hpp>

#include "model.hpp"

namespace zdpu
{
namespace
{

using buffers = std::vector<vart::TensorBuffer *>;
using request_ptr = std::shared_ptr<zdpu_request>;

/* A request's own memory for one port. */
class own_buffer : public vart::TensorBuffer
{
      public:
	own_buffer(const xir::Tensor *tensor, const void *memory)
	    : TensorBuffer(tensor), start(reinterpret_cast<uintptr_t>(memory))
	{
	}

	std::pair<uint64_t, size_t> data(const std::vector<int32_t> index) override
	{
		const std::vector<int32_t> shape = tensor_->get_shape();
		size_t offset = 0;

		for (size_t axis = 0; axis < shape.size(); axis++)
			offset = offset * shape[axis] + (axis < index.size() ? index[axis] : 0);
		return { start + offset, tensor_->get_data_size() - offset };
	}

      private:
	uintptr_t start;
};

struct port {
	std::unique_ptr<xir::Tensor> tensor;
	unsigned int index; /* in the model */
	size_t elements;
	float scale;
	std::unique_ptr<own_buffer> own;
};

/* The application's memory for one sample of one port. */
struct sample {
	void *data;
	bool is_float;
};

/* For each port, its samples. An output that the application does not ask for has none. */
using samples = std::vector<std::vector<sample>>;

/* One sample of a job, on its way. */
struct run {
	uint32_t job;
	request_ptr request;
	std::vector<std::pair<const port *, float *>> float_outputs;
	bool awaited; /* a thread is in zdpu_request_wait() */
};

/* AMD's runner gives copies of the ports, with the address that the upload or download has. */
std::unique_ptr<xir::Tensor> describe(const xir::Tensor &port, const xir::Subgraph &subgraph)
{
	const xir::Op *producer = port.get_producer();
	auto tensor = xir::Tensor::clone(&port);

	for (const xir::Op *op : subgraph.has_op(producer) ? producer->get_input_ops("input") :
							     producer->get_fanout_ops())
		for (const char *name : { "reg_id", "ddr_addr", "location" })
			if (subgraph.has_op(op) && op->get_output_tensor()->has_attr(name))
				tensor->set_attr(name, op->get_output_tensor()->get_attr(name));
	return tensor;
}

std::vector<port> describe_all(const std::vector<const xir::Tensor *> &tensors,
			       const xir::Subgraph &subgraph, const zdpu_model *model,
			       decltype(&zdpu_model_find_input) find)
{
	std::vector<port> ports;

	for (const xir::Tensor *tensor : tensors) {
		const int position =
			tensor->has_attr("fix_point") ? tensor->get_attr<int>("fix_point") : 0;
		zdpu_error err;
		const int index = find(model, tensor->get_name().c_str(), &err);

		check(index, err);
		ports.push_back({ describe(*tensor, subgraph), static_cast<unsigned int>(index),
				  static_cast<size_t>(tensor->get_element_num()),
				  std::ldexp(1.0f, position) });
	}
	return ports;
}

void add_samples(std::vector<sample> &to, vart::TensorBuffer &buffer, const port &port)
{
	const xir::Tensor &tensor = *buffer.get_tensor();
	const xir::DataType &type = tensor.get_data_type();
	const bool is_float = type.type == xir::DataType::FLOAT;
	const std::string name = "the buffer for '" + tensor.get_name() + "'";
	std::vector<int32_t> index(tensor.get_shape().size());

	if (type.bit_width != (is_float ? 32 : 8))
		throw failure(name + " is " + type.to_string() + ", and not 8-bit or FLOAT32");
	if (buffer.get_location() >= vart::TensorBuffer::location_t::DEVICE_0)
		throw failure(name + " is not in the host's memory");
	if (index.empty() ||
	    tensor.get_shape()[0] * port.elements != static_cast<size_t>(tensor.get_element_num()))
		throw failure(name + " is " + tensor.to_string() + ", and the model's tensor is " +
			      port.tensor->to_string());
	for (; index[0] < tensor.get_shape()[0]; index[0]++) {
		const auto [address, size] = buffer.data(index);

		if (!address || size < port.elements * type.bit_width / 8)
			throw failure(name + " has less memory than its tensor needs");
		to.push_back({ reinterpret_cast<void *>(address), is_float });
	}
}

/* Buffers are matched by name. A batch is one buffer with several samples, or several buffers. */
samples sort_out(const buffers &given, const std::vector<port> &ports, const std::string &role)
{
	samples sorted(ports.size());

	for (vart::TensorBuffer *buffer : given) {
		if (!buffer)
			throw failure("an " + role + " buffer is null");
		const std::string name = buffer->get_tensor()->get_name();
		const auto found = std::find_if(ports.begin(), ports.end(), [&](const port &port) {
			return port.tensor->get_name() == name;
		});

		if (found == ports.end())
			throw failure("the subgraph has no " + role + " named '" + name + "'");
		add_samples(sorted[found - ports.begin()], *buffer, *found);
	}
	return sorted;
}

void expect_batch(const samples &given, const std::vector<port> &ports, size_t batch, bool optional)
{
	for (size_t i = 0; i < ports.size(); i++)
		if (given[i].empty() ? !optional : given[i].size() != batch)
			throw failure("the buffers for '" + ports[i].tensor->get_name() +
				      "' hold " + std::to_string(given[i].size()) +
				      " samples, and not " +
				      std::to_string(std::max<size_t>(batch, 1)));
}

bool are_own(const samples &given, const std::vector<port> &ports)
{
	for (size_t i = 0; i < ports.size(); i++)
		if (given[i].size() != 1 || !ports[i].own ||
		    reinterpret_cast<uintptr_t>(given[i][0].data) != ports[i].own->data({}).first)
			return false;
	return true;
}

/* A float is truncated, as in AMD's runner. Where that would wrap round, this saturates. */
void write_input(zdpu_request *request, const port &port, const sample &from)
{
	auto *to = static_cast<int8_t *>(zdpu_request_input(request, port.index));
	const auto *real = static_cast<const float *>(from.data);

	if (!from.is_float) {
		memcpy(to, from.data, port.elements);
		return;
	}
	for (size_t i = 0; i < port.elements; i++) {
		const float value = real[i] * port.scale;

		to[i] = std::isnan(value) ? 0 :
					    static_cast<int8_t>(std::clamp(value, -128.0f, 127.0f));
	}
}

void read_float_output(const zdpu_request *request, const port &port, float *to)
{
	const auto *from = static_cast<const int8_t *>(zdpu_request_output(request, port.index));
	const float step = 1 / port.scale;

	for (size_t i = 0; i < port.elements; i++)
		to[i] = from[i] * step;
}

class runner : public vart::RunnerExt
{
      public:
	explicit runner(const xir::Subgraph &subgraph)
	    : loaded(load(subgraph)),
	      inputs(describe_all(subgraph.get_sorted_input_tensors(), subgraph,
				  loaded->model.get(), zdpu_model_find_input)),
	      outputs(describe_all(subgraph.get_sorted_output_tensors(), subgraph,
				   loaded->model.get(), zdpu_model_find_output)),
	      max_runs(2 * zdpu_device_info(loaded->device.get())->cores + 2)
	{
	}

	std::vector<const xir::Tensor *> get_input_tensors() override
	{
		return tensors_of(inputs);
	}

	std::vector<const xir::Tensor *> get_output_tensors() override
	{
		return tensors_of(outputs);
	}

	buffers get_inputs() override
	{
		return own_buffers_of(inputs);
	}

	buffers get_outputs() override
	{
		return own_buffers_of(outputs);
	}

	std::pair<uint32_t, int> execute_async(const buffers &input, const buffers &output) override
	{
		const samples from = sort_out(input, inputs, "input");
		const samples to = sort_out(output, outputs, "output");
		const size_t batch = from.empty() ? 1 : from[0].size();
		std::unique_lock lock(mutex);
		const uint32_t job = latest_job = latest_job % INT_MAX + 1;

		expect_batch(from, inputs, batch, false);
		expect_batch(to, outputs, batch, true);
		if (are_own(from, inputs) && are_own(to, outputs)) {
			finish(lock, -1,
			       [&](const run &run) { return run.request == own_request; });
			submit({ job, own_request });
			return { job, 0 };
		}
		for (size_t i = 0; i < batch; i++)
			submit(prepare({ job, take_request(lock) }, from, to, i));
		return { job, 0 };
	}

	/* AMD's runner ignores the id, so one that was never given out stands for all jobs. */
	int wait(int job, int timeout_ms) override
	{
		std::unique_lock lock(mutex);
		const bool known = job > 0 && static_cast<uint32_t>(job) <= latest_job;

		if (finish(lock, timeout_ms, [&](const run &run) {
			    return !known || run.job == static_cast<uint32_t>(job);
		    }))
			return -EAGAIN;
		const auto failed = known ? failures.find(job) : failures.begin();

		if (failed != failures.end())
			throw failure(failures.extract(failed).mapped());
		return 0;
	}

      private:
	using clock = std::chrono::steady_clock;

	static std::vector<const xir::Tensor *> tensors_of(const std::vector<port> &ports)
	{
		std::vector<const xir::Tensor *> tensors;

		for (const port &port : ports)
			tensors.push_back(port.tensor.get());
		return tensors;
	}

	request_ptr new_request()
	{
		zdpu_error err;

		return { checked(zdpu_request_new(loaded->model.get(), &err), err),
			 zdpu_request_del };
	}

	buffers own_buffers_of(const std::vector<port> &ports)
	{
		const std::lock_guard lock(mutex);
		buffers result;

		if (!own_request) {
			request_ptr request = new_request();

			for (port &port : inputs)
				port.own = std::make_unique<own_buffer>(
					port.tensor.get(),
					zdpu_request_input(request.get(), port.index));
			for (port &port : outputs)
				port.own = std::make_unique<own_buffer>(
					port.tensor.get(),
					zdpu_request_output(request.get(), port.index));
			own_request = request;
		}
		for (const port &port : ports)
			result.push_back(port.own.get());
		return result;
	}

	/* With too many runs under way it finishes the oldest, which bounds the device memory. */
	request_ptr take_request(std::unique_lock<std::mutex> &lock)
	{
		while (idle.empty() && runs.size() >= max_runs) {
			const uint32_t job = runs.front().job;
			const zdpu_request *oldest = runs.front().request.get();

			finish(lock, -1, [&](const run &run) {
				return run.job == job && run.request.get() == oldest;
			});
		}
		if (idle.empty())
			return new_request();
		request_ptr request = std::move(idle.back());

		idle.pop_back();
		return request;
	}

	/* Inputs are copied now, so the application may fill its buffers again at once. */
	run prepare(run run, const samples &from, const samples &to, size_t index)
	{
		zdpu_error err;

		for (size_t i = 0; i < inputs.size(); i++)
			write_input(run.request.get(), inputs[i], from[i][index]);
		for (size_t i = 0; i < outputs.size(); i++) {
			const sample place = to[i].empty() ? sample{} : to[i][index];

			if (place.is_float)
				run.float_outputs.emplace_back(&outputs[i],
							       static_cast<float *>(place.data));
			check(zdpu_request_bind_output(run.request.get(), outputs[i].index,
						       place.is_float ? nullptr : place.data,
						       outputs[i].elements, &err),
			      err);
		}
		return run;
	}

	void submit(run run)
	{
		zdpu_error err;

		check(zdpu_request_submit(run.request.get(), &err), err);
		runs.push_back(std::move(run));
	}

	/* Gives 0 or -EAGAIN. The lock is dropped meanwhile, so that others can submit. */
	int finish_run(std::unique_lock<std::mutex> &lock, std::list<run>::iterator run,
		       int timeout_ms)
	{
		zdpu_error err;

		run->awaited = true;
		lock.unlock();
		const int ret = zdpu_request_wait(run->request.get(), timeout_ms, &err);

		if (!ret)
			for (const auto &[port, data] : run->float_outputs)
				read_float_output(run->request.get(), *port, data);
		lock.lock();
		run->awaited = false;
		changed.notify_all();
		if (ret == -EAGAIN)
			return ret;
		const request_ptr request = run->request;

		if (ret)
			failures.emplace(run->job, err.message);
		runs.erase(run);
		if (request != own_request)
			idle.push_back(request);
		return 0;
	}

	/* Waits until no run is @wanted, and gives 0, or -EAGAIN once the time is up. */
	template <class Predicate>
	int finish(std::unique_lock<std::mutex> &lock, int timeout_ms, Predicate wanted)
	{
		const auto deadline = clock::now() + std::chrono::milliseconds(timeout_ms);

		for (;;) {
			const auto run = std::find_if(runs.begin(), runs.end(), wanted);
			const auto left = std::chrono::ceil<std::chrono::milliseconds>(
				std::max(deadline - clock::now(), clock::duration::zero()));

			if (run == runs.end())
				return 0;
			if (!run->awaited) {
				if (finish_run(lock, run, timeout_ms < 0 ? -1 : left.count()))
					return -EAGAIN;
			} else if (timeout_ms < 0) {
				changed.wait(lock);
			} else if (changed.wait_until(lock, deadline) == std::cv_status::timeout) {
				return -EAGAIN;
			}
		}
	}

	const std::shared_ptr<const loaded_model> loaded;
	std::vector<port> inputs, outputs;
	const size_t max_runs;

	/* The mutex protects all that follows, and the own buffers of the ports. */
	std::mutex mutex;
	std::condition_variable changed; /* a run is no longer awaited */
	request_ptr own_request;
	std::vector<request_ptr> idle;
	std::list<run> runs; /* oldest first */
	/* By job, until its wait(). Any call may be the one that sees a run end. */
	std::map<uint32_t, std::string> failures;
	uint32_t latest_job = 0;
};

} // namespace
} // namespace zdpu

extern "C" ZDPU_API vart::Runner *create_runner(const xir::Subgraph *subgraph)
{
	return new zdpu::runner(*subgraph);
}

/* The Vitis AI Library reads these attributes back. The driver picks a core for each job. */
extern "C" ZDPU_API vart::Runner *create_runner_with_attrs(const xir::Subgraph *subgraph,
							   xir::Attrs *attrs)
{
	static const std::pair<const char *, size_t> defaults[] = {
		{ "__batch__", 1 },
		{ "__device_id__", 0 },
		{ "__device_core_id__", 0 },
	};

	for (const auto &[name, value] : defaults)
		if (attrs && !attrs->has_attr(name))
			attrs->set_attr(name, value);
	return create_runner(subgraph);
}
