// SPDX-License-Identifier: MIT
#include "model.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>
#include <tuple>

#include <xir/graph/graph.hpp>

#include <zdpu/compiler.h>

namespace zdpu
{
namespace
{

using bytes = std::vector<char>;
using op_map = std::map<const xir::Op *, xir::Op *>;

xir::Op *add_input(xir::Graph &graph, const xir::Op &producer)
{
	const xir::Tensor *tensor = producer.get_output_tensor();
	const xir::DataType &type = tensor->get_data_type();
	auto attrs = xir::Attrs::create();

	attrs->set_attr("shape", tensor->get_shape());
	attrs->set_attr("data_type", type.to_string());
	return graph.add_op(producer.get_name(),
			    type.type == xir::DataType::XINT ? "data-fix" : "data",
			    std::move(attrs), {}, type);
}

xir::Op *add_copy(xir::Graph &graph, const xir::Op &op, const op_map &copies)
{
	std::map<std::string, std::vector<xir::Op *>> operands;

	for (const auto &[role, ops] : op.get_input_ops())
		for (const xir::Op *operand : ops)
			operands[role].push_back(copies.at(operand));
	return graph.add_op(op.get_name(), op.get_type(), op.get_attrs(), operands,
			    op.get_output_tensor()->get_data_type());
}

/*
 * An .xmodel that has nothing but @subgraph. As a model of its own, its ports are the device's
 * memory and it can be submitted, and nothing in the rest of the graph can make it fail.
 */
std::string extract(const xir::Subgraph &subgraph)
{
	auto graph = xir::Graph::create(subgraph.get_graph()->get_name());
	xir::Subgraph *root = graph->get_root_subgraph();
	std::set<xir::Subgraph *> inside;
	std::string file;
	op_map copies;

	auto keep = [&](const xir::Op *op, xir::Op *copy) {
		copy->replace_output_tensor(xir::Tensor::clone(op->get_output_tensor()));
		copies[op] = copy;
	};
	for (const xir::Tensor *input : subgraph.get_sorted_input_tensors())
		keep(input->get_producer(), add_input(*graph, *input->get_producer()));
	for (const xir::Op *op : subgraph.topological_sort())
		keep(op, add_copy(*graph, *op, copies));

	root->create_children();
	for (const auto &[op, copy] : copies) {
		xir::Subgraph *leaf = graph->get_leaf_subgraph(copy);

		if (subgraph.has_op(op))
			inside.insert(leaf);
		else
			leaf->set_attr<std::string>("device", "USER");
	}
	root->merge_children(inside)->set_attrs(subgraph.get_attrs());
	graph->serialize_to_string(&file);
	return file;
}

/* The compiler is looked for only when it is needed, so that a board can do without. */
zdpu_model *compile_and_load(zdpu_device *device, const std::string &file, const std::string &why)
{
	void *library = dlopen("libzdpu-compiler.so.0", RTLD_NOW | RTLD_NODELETE);
	zdpu_compile_options options = { sizeof(options), ZDPU_COMPILE_RECOMPILE };
	zdpu_error err;
	size_t size;

	if (!library)
		throw failure(why + "; install libzdpu-compiler to have it compiled again");
	const std::shared_ptr<void> open_library(library, dlclose);
#define COMPILER(name) reinterpret_cast<decltype(&name)>(dlsym(library, #name))
	const std::shared_ptr<zdpu_network> network(
		checked(COMPILER(zdpu_network_open_memory)(file.data(), file.size(), nullptr, &err),
			err),
		COMPILER(zdpu_network_del));
	options.fingerprint = zdpu_device_info(device)->fingerprint;
	const std::shared_ptr<zdpu_build> build(
		checked(COMPILER(zdpu_compile)(network.get(), &options, &err), err),
		COMPILER(zdpu_build_del));
	const void *data = checked(COMPILER(zdpu_build_bytes)(build.get(), &size, &err), err);

	fprintf(stderr, "zdpu: note: %s; it was compiled again\n", why.c_str());
	for (unsigned int i = 0; const char *note = COMPILER(zdpu_build_note)(build.get(), i); i++)
		fprintf(stderr, "zdpu: note: %s\n", note);
#undef COMPILER
	return checked(zdpu_model_load_memory(device, data, size, nullptr, &err), err);
}

zdpu_model *load_on(zdpu_device *device, const std::string &file)
{
	const char *always = getenv("ZDPU_RECOMPILE");
	zdpu_model *model;
	zdpu_error err;

	if (always && *always && std::string_view(always) != "0")
		return compile_and_load(device, file, "ZDPU_RECOMPILE is set");
	model = zdpu_model_load_memory(device, file.data(), file.size(), nullptr, &err);
	if (!model && err.code == ZDPU_ERROR_MISMATCH)
		return compile_and_load(device, file, err.message);
	return checked(model, err);
}

size_t hash_of(const bytes &data)
{
	return std::hash<std::string_view>()({ data.data(), data.size() });
}

/* Threads often read the same file into a graph each, so the subgraph's address will not do. */
using identity = std::tuple<std::string, uint64_t, std::vector<size_t>>;

identity identify(const xir::Subgraph &subgraph)
{
	static const char parameters[] = "reg_id_to_parameter_value";
	std::vector<size_t> hashes;

	if (!subgraph.has_attr("mc_code") || !subgraph.has_attr("dpu_fingerprint"))
		throw failure("subgraph '" + subgraph.get_name() + "' is not compiled for a DPU");
	hashes.push_back(hash_of(subgraph.get_attr<bytes>("mc_code")));
	if (subgraph.has_attr(parameters))
		for (const auto &region :
		     subgraph.get_attr<std::map<std::string, bytes>>(parameters))
			hashes.push_back(hash_of(region.second));
	for (const auto &ports :
	     { subgraph.get_sorted_input_tensors(), subgraph.get_sorted_output_tensors() })
		for (const xir::Tensor *port : ports)
			hashes.push_back(std::hash<std::string>()(port->get_name()));
	return { subgraph.get_name(), subgraph.get_attr<uint64_t>("dpu_fingerprint"), hashes };
}

std::shared_ptr<zdpu_device> open_device()
{
	zdpu_error err;
	std::shared_ptr<zdpu_device> device(checked(zdpu_device_open(nullptr, nullptr, &err), err),
					    zdpu_device_close);

	if (zdpu_device_info(device.get())->kind != ZDPU_DEVICE_DPU && !getenv("ZDPU_DEVICE"))
		fputs("zdpu: note: there is no DPU, so this runs on the emulator\n", stderr);
	return device;
}

} // namespace

std::shared_ptr<const loaded_model> load(const xir::Subgraph &subgraph)
{
	static std::map<identity, std::weak_ptr<const loaded_model>> models;
	static std::weak_ptr<zdpu_device> shared_device;
	static std::mutex mutex;
	const identity key = identify(subgraph);
	const std::lock_guard lock(mutex);

	for (auto entry = models.begin(); entry != models.end();)
		entry = entry->second.expired() ? models.erase(entry) : std::next(entry);
	if (auto found = models[key].lock())
		return found;

	auto loaded = std::make_shared<loaded_model>();

	loaded->device = shared_device.lock();
	if (!loaded->device)
		shared_device = loaded->device = open_device();
	loaded->model = { load_on(loaded->device.get(), extract(subgraph)), zdpu_model_del };
	models[key] = loaded;
	return loaded;
}

} // namespace zdpu
