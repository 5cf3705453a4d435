/* SPDX-License-Identifier: MIT */
/* A DPU subgraph of AMD's graph, loaded as a zdpu model. */
#ifndef ZDPU_PLUGINS_VART_MODEL_HPP
#define ZDPU_PLUGINS_VART_MODEL_HPP

#include <memory>
#include <stdexcept>
#include <string>

#include <xir/graph/subgraph.hpp>

#include <zdpu/zdpu.h>

namespace zdpu
{

struct failure : std::runtime_error {
	explicit failure(const std::string &message) : std::runtime_error("zdpu: " + message)
	{
	}
};

/* Passes on the result of a call of the C API, or throws its error. */
template <class T> T *checked(T *result, const zdpu_error &err)
{
	if (!result)
		throw failure(err.message);
	return result;
}

inline void check(int result, const zdpu_error &err)
{
	if (result < 0)
		throw failure(err.message);
}

/* Its ports are those of the subgraph, under the same names. */
struct loaded_model {
	std::shared_ptr<zdpu_device> device;
	std::shared_ptr<zdpu_model> model;
};

/* Subgraphs with the same contents share one model, for as long as anything holds it. */
std::shared_ptr<const loaded_model> load(const xir::Subgraph &subgraph);

} // namespace zdpu

#endif
