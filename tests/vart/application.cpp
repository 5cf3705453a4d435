// SPDX-License-Identifier: MIT
/*
 * A program for VART, which knows nothing of zdpu: application MODEL.xmodel FOLDER STYLE
 *
 * It runs each DPU subgraph on noise, using the runner in one of the styles below. For each port it
 * prints a line, and writes the bytes to the file in FOLDER that the line names.
 */
#include <cstdio>
#include <fstream>
#include <functional>
#include <future>
#include <map>

#include <vart/runner_ext.hpp>
#include <xir/graph/graph.hpp>

namespace
{

using buffers = std::vector<vart::TensorBuffer *>;
using std::string, std::to_string;

const xir::DataType int8 = { xir::DataType::XINT, 8 }, float32 = { xir::DataType::FLOAT, 32 };

void expect(bool condition, const char *what)
{
	if (!condition)
		throw std::logic_error(what);
}

/* Memory of the application's own, as in AMD's samples. */
struct host_buffer : vart::TensorBuffer {
	std::unique_ptr<xir::Tensor> tensor;
	std::vector<char> bytes;

	explicit host_buffer(std::unique_ptr<xir::Tensor> described)
	    : TensorBuffer(described.get()), tensor(std::move(described)),
	      bytes(tensor->get_data_size())
	{
	}

	std::pair<uint64_t, size_t> data(const std::vector<int> index) override
	{
		size_t offset = tensor->get_data_type().bit_width / 8, elements = 0;

		for (size_t axis = 0; axis < index.size(); axis++)
			elements = elements * tensor->get_shape()[axis] + index[axis];
		offset *= elements;
		return { reinterpret_cast<uintptr_t>(&bytes[offset]), bytes.size() - offset };
	}
};

char *start_of(vart::TensorBuffer *buffer)
{
	const std::vector<int> origin(buffer->get_tensor()->get_shape().size());

	return reinterpret_cast<char *>(buffer->data(origin).first);
}

string contents(vart::TensorBuffer *buffer)
{
	return { start_of(buffer), static_cast<size_t>(buffer->get_tensor()->get_data_size()) };
}

/* The buffers of one job. */
struct job {
	std::vector<std::shared_ptr<host_buffer>> owned;
	buffers inputs, outputs;

	job(buffers in, buffers out) : inputs(std::move(in)), outputs(std::move(out))
	{
	}

	explicit job(vart::Runner &runner, const xir::DataType &type = int8, int batch = 1)
	{
		for (const xir::Tensor *port : runner.get_input_tensors())
			inputs.push_back(add(*port, type, batch));
		for (const xir::Tensor *port : runner.get_output_tensors())
			outputs.push_back(add(*port, type, batch));
	}

	host_buffer *add(const xir::Tensor &port, const xir::DataType &type, int batch)
	{
		std::vector<int> shape = port.get_shape();

		shape[0] *= batch;
		auto tensor = xir::Tensor::create(port.get_name(), shape, type);

		tensor->set_attrs(port.get_attrs());
		owned.push_back(std::make_shared<host_buffer>(std::move(tensor)));
		return owned.back().get();
	}

	/* Variant 0 is case b of the golden results. Floats lie within @range steps of zero. */
	job &fill(uint32_t variant = 0, float range = 127)
	{
		for (uint32_t i = 0; i < inputs.size(); i++) {
			const xir::Tensor *tensor = inputs[i]->get_tensor();
			const float step = 1 / vart::get_input_scale(tensor);
			char *data = start_of(inputs[i]);
			uint32_t x = 0x7f4a7c15 + i + (variant << 8);

			for (int at = 0, count = tensor->get_element_num(); at < count; at++) {
				x ^= x << 13, x ^= x >> 17, x ^= x << 5;
				if (tensor->get_data_type().type == xir::DataType::FLOAT)
					reinterpret_cast<float *>(data)[at] =
						static_cast<int16_t>(x >> 16) / 32768.0f * range *
						step;
				else
					data[at] = static_cast<char>(x >> 24);
			}
		}
		return *this;
	}

	int start(vart::Runner &runner)
	{
		const auto [id, status] = runner.execute_async(inputs, outputs);

		expect(!status, "the job did not start");
		return static_cast<int>(id);
	}

	job &run(vart::Runner &runner)
	{
		expect(!runner.wait(start(runner), -1), "the job did not end");
		return *this;
	}

	string results() const
	{
		string all;

		for (vart::TensorBuffer *output : outputs)
			all += contents(output);
		return all;
	}
};

using style = std::function<job(vart::RunnerExt &, const xir::Subgraph *)>;

job with_own_buffers(vart::RunnerExt &runner, const xir::Subgraph *)
{
	job own(runner.get_inputs(), runner.get_outputs());

	for (uint32_t variant : { 1, 0 }) {
		own.fill(variant);
		for (vart::TensorBuffer *input : own.inputs)
			input->sync_for_write(0, input->get_tensor()->get_data_size());
		own.run(runner);
		for (vart::TensorBuffer *output : own.outputs)
			output->sync_for_read(0, output->get_tensor()->get_data_size());
	}
	return own;
}

job with_mixed_buffers(vart::RunnerExt &runner, const xir::Subgraph *)
{
	job mixed(runner);

	mixed.outputs = runner.get_outputs();
	return mixed.fill().run(runner);
}

/* More jobs than the runner keeps under way, waited for in reverse. */
job pipelined(vart::RunnerExt &runner, const xir::Subgraph *)
{
	std::vector<job> jobs;
	std::vector<int> ids;

	for (uint32_t i = 0; i < 12; i++) {
		ids.push_back(jobs.emplace_back(runner).fill(i).start(runner));
		jobs[i].fill(99);
	}
	for (uint32_t i = ids.size(); i--;)
		expect(!runner.wait(ids[i], -1), "a job did not end");
	for (uint32_t i = 0; i < jobs.size(); i++)
		expect(jobs[i].results() == job(runner).fill(i).run(runner).results(),
		       "a job in a pipeline gave another result than alone");
	return jobs[0].fill();
}

/* It takes a model that runs for far longer than a call does. */
job polled(vart::RunnerExt &runner, const xir::Subgraph *)
{
	job one(runner);
	int polls = 0;

	for (int tries = 0; !polls && tries < 20; tries++)
		for (const int id = one.fill().start(runner); runner.wait(id, polls ? 1 : 0);)
			polls++;
	expect(polls, "every job was over as soon as it had started");
	return one;
}

/* Half of the threads share the runner, and half make their own. */
job threaded(vart::RunnerExt &shared, const xir::Subgraph *subgraph)
{
	std::vector<std::future<string>> threads;

	for (uint32_t i = 0; i < 6; i++)
		threads.push_back(std::async(std::launch::async, [&, i] {
			const auto own =
				i % 2 ? vart::Runner::create_runner(subgraph, "run") : nullptr;
			vart::Runner &runner = own ? *own : shared;
			job mine(runner);

			for (uint32_t variant : { 7u, 8u, 9u, i })
				mine.fill(variant).run(runner);
			return mine.results();
		}));
	for (uint32_t i = 0; i < threads.size(); i++)
		expect(threads[i].get() == job(shared).fill(i).run(shared).results(),
		       "a thread got another result than a job alone");
	return job(shared).fill().run(shared);
}

style spoilt(const std::function<void(job &, const xir::Tensor &)> &spoil)
{
	return [=](vart::RunnerExt &runner, const xir::Subgraph *) {
		job bad(runner);

		spoil(bad, *runner.get_input_tensors()[0]);
		return bad.run(runner);
	};
}

style with_host_buffers(const xir::DataType &type, int batch, float range = 127)
{
	return [=](vart::RunnerExt &runner, const xir::Subgraph *) {
		return job(runner, type, batch).fill(0, range).run(runner);
	};
}

const std::map<string, style> styles = {
	{ "int8", with_host_buffers(int8, 1) },
	{ "float", with_host_buffers(float32, 1) },
	{ "float-large", with_host_buffers(float32, 1, 200) },
	{ "batch", with_host_buffers(int8, 7) },
	{ "own", with_own_buffers },
	{ "mixed", with_mixed_buffers },
	{ "pipelined", pipelined },
	{ "polled", polled },
	{ "threaded", threaded },
	{ "no-input", spoilt([](job &bad, const xir::Tensor &) { bad.inputs.clear(); }) },
	{ "int32", spoilt([](job &bad, const xir::Tensor &port) {
		  bad.inputs[0] = bad.add(port, { xir::DataType::INT, 32 }, 1);
	  }) },
	{ "misnamed", spoilt([](job &bad, const xir::Tensor &port) {
		  bad.inputs[0] = bad.add(*xir::Tensor::clone(&port, "stranger"), int8, 1);
	  }) },
	{ "misshapen", spoilt([](job &bad, const xir::Tensor &port) {
		  bad.inputs[0] =
			  bad.add(*xir::Tensor::create(port.get_name(), { 1, 3 }, int8), int8, 1);
	  }) },
};

/* Role, file, name, shape, and the attributes that AMD's samples read. */
void report(const char *role, const buffers &ports, const string &stem)
{
	for (size_t i = 0; i < ports.size(); i++) {
		const xir::Tensor *tensor = ports[i]->get_tensor();
		const string file = stem + role + to_string(i);
		string line = string(role) + "\t" + file + "\t" + tensor->get_name() + "\t";

		for (int size : tensor->get_shape())
			line += to_string(size) + " ";
		for (const char *name : { "fix_point", "reg_id", "ddr_addr", "location" })
			line += "\t" + to_string(tensor->get_attr<int>(name));
		puts(line.c_str());
		std::ofstream(file, std::ios::binary) << contents(ports[i]);
	}
}

void run_subgraph(const xir::Subgraph *subgraph, const style &use, const string &stem)
{
	const auto attrs = xir::Attrs::create();
	const auto runner = vart::RunnerExt::create_runner(subgraph, attrs.get());
	const job done = use(*runner, subgraph);

	printf("subgraph\t%zu\t%zu\t%zu\n", attrs->get_attr<size_t>("__batch__"),
	       attrs->get_attr<size_t>("__device_id__"),
	       attrs->get_attr<size_t>("__device_core_id__"));
	report("in", done.inputs, stem);
	report("out", done.outputs, stem);
}

} // namespace

int main(int argc, char **argv)
try {
	expect(argc == 4, "usage: application MODEL.xmodel FOLDER STYLE");
	const auto graph = xir::Graph::deserialize(argv[1]);
	int count = 0;

	for (const auto *subgraph : graph->get_root_subgraph()->children_topological_sort())
		if (subgraph->get_attr<string>("device") == "DPU")
			run_subgraph(subgraph, styles.at(argv[3]),
				     string(argv[2]) + "/" + to_string(count++));
	return 0;
} catch (const std::exception &error) {
	fprintf(stderr, "exception: %s\n", error.what());
	return 1;
}
