// SPDX-License-Identifier: MIT
/*
 * A mock board for AMD's own DPU runner, to be preloaded. Its memory is the host's, and its core is
 * the emulator, with the fingerprint that BOARD_FINGERPRINT gives. So it judges a file's structure,
 * shapes and addresses, and not what its instructions mean.
 */
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include <xir/dpu_controller.hpp>

extern "C" {
#include "core.h"
}

/* Debian's <xir/buffer_object.hpp> includes a header that is not shipped. This is its ABI. */
namespace xir
{

struct XclBo {
	void *device;
	unsigned int handle;
};

struct BufferObject {
	static std::unique_ptr<BufferObject> create(size_t size, size_t device,
						    const std::string &unit);
	virtual void initialize()
	{
	}
	virtual ~BufferObject() = default;
	virtual size_t size() = 0;
	virtual void *data_w() = 0;
	virtual const void *data_r() const = 0;
	virtual uint64_t phy(size_t offset) = 0;
	virtual XclBo get_xcl_bo() const = 0;
	virtual void sync_for_read(uint64_t offset, size_t size) = 0;
	virtual void sync_for_write(uint64_t offset, size_t size) = 0;
	virtual void copy_from_host(const void *from, size_t size, size_t offset) = 0;
	virtual void copy_to_host(void *to, size_t size, size_t offset) = 0;
};

} // namespace xir

namespace
{

constexpr size_t page = 4096;
constexpr uint64_t unused_base = UINT64_MAX;

/* By physical address. */
std::map<uint64_t, core_memory> memory;
uint64_t next_address = UINT64_C(1) << 32;

class buffer : public xir::BufferObject
{
      public:
	/* Whole pages, as on a board, and full of junk. */
	explicit buffer(size_t size)
	    : used(size), bytes((size + page - 1) / page * page, 0x5a), address(next_address)
	{
		next_address += bytes.size() + page;
		memory[address] = { bytes.data(), bytes.size() };
	}

	~buffer() override
	{
		memory.erase(address);
	}

	size_t size() override
	{
		return used;
	}

	void *data_w() override
	{
		return bytes.data();
	}

	const void *data_r() const override
	{
		return bytes.data();
	}

	uint64_t phy(size_t offset) override
	{
		return address + offset;
	}

	xir::XclBo get_xcl_bo() const override
	{
		return {};
	}

	void sync_for_read(uint64_t offset, size_t size) override
	{
	}

	void sync_for_write(uint64_t offset, size_t size) override
	{
	}

	void copy_from_host(const void *from, size_t size, size_t offset) override
	{
		memcpy(span(offset, size), from, size);
	}

	void copy_to_host(void *to, size_t size, size_t offset) override
	{
		memcpy(to, span(offset, size), size);
	}

      private:
	char *span(size_t offset, size_t size)
	{
		if (offset + size > used) {
			fputs("board: a copy passes the end of its buffer\n", stderr);
			_Exit(EXIT_FAILURE);
		}
		return bytes.data() + offset;
	}

	size_t used;
	std::vector<char> bytes;
	uint64_t address;
};

struct controller : xir::DpuController {
	size_t get_num_of_dpus() const override
	{
		return 1;
	}

	size_t get_device_id(size_t core) const override
	{
		return 0;
	}

	size_t get_core_id(size_t core) const override
	{
		return 0;
	}

	uint64_t get_fingerprint(size_t core) const override
	{
		return strtoull(getenv("BOARD_FINGERPRINT"), nullptr, 0);
	}

	void run(size_t core, uint64_t code, const std::vector<uint64_t> &bases) override
	{
		core_memory regions[CORE_REGIONS] = {};

		for (size_t i = 0; i < CORE_REGIONS; i++)
			if (bases.at(i) != unused_base)
				regions[i] = memory.at(bases[i]);
		core_run(get_fingerprint(core), memory.at(code), regions);
	}
};

/* VART takes the controller whose name sorts first. */
__attribute__((constructor)) void install()
{
	xir::DpuController::registar("00_0mock", [] { return std::make_shared<controller>(); });
}

} // namespace

std::unique_ptr<xir::BufferObject> xir::BufferObject::create(size_t size, size_t device,
							     const std::string &unit)
{
	return std::make_unique<buffer>(size);
}
