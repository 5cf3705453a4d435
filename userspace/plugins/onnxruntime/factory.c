// SPDX-License-Identifier: MIT
/* What ONNX Runtime finds when the library is registered. */
#include "provider.h"

struct factory {
	OrtEpFactory base; /* first, so that ONNX Runtime's pointer is ours */
	const OrtApi *api;
	char name[];
};

ZDPU_API OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base,
				      const OrtLogger *logger, OrtEpFactory **factories,
				      size_t room, size_t *count);
ZDPU_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

static const char *get_name(const OrtEpFactory *base)
{
	return ((const struct factory *)base)->name;
}

static const char *get_vendor(const OrtEpFactory *base)
{
	return "zdpu";
}

static uint32_t get_vendor_id(const OrtEpFactory *base)
{
	return 0;
}

static const char *get_version(const OrtEpFactory *base)
{
	return zdpu_version();
}

/* ONNX Runtime does not know a DPU, and tensors are in the host's memory, so it is the CPU's. */
static OrtStatus *get_devices(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
			      size_t hardware_count, OrtEpDevice **devices, size_t room,
			      size_t *count)
{
	const OrtApi *api = ((const struct factory *)base)->api;

	*count = 0;
	for (size_t i = 0; i < hardware_count && room; i++) {
		OrtStatus *status;

		if (api->HardwareDevice_Type(hardware[i]) != OrtHardwareDeviceType_CPU)
			continue;
		status = api->GetEpApi()->CreateEpDevice(base, hardware[i], NULL, NULL, devices);
		*count = !status;
		return status;
	}
	return NULL;
}

static OrtStatus *create_ep(OrtEpFactory *base, const OrtHardwareDevice *const *hardware,
			    const OrtKeyValuePairs *const *metadata, size_t count,
			    const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **ep)
{
	const struct factory *factory = (const struct factory *)base;
	struct task task = { factory->api };

	*ep = provider_new(&task, factory->name, options, logger);
	return task_end(&task);
}

static void release_ep(OrtEpFactory *base, OrtEp *ep)
{
	if (ep)
		provider_del(ep);
}

static OrtStatus *create_no_data_transfer(OrtEpFactory *base, OrtDataTransferImpl **transfer)
{
	*transfer = NULL;
	return NULL;
}

static bool is_stream_aware(const OrtEpFactory *base)
{
	return false;
}

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
			     OrtEpFactory **factories, size_t room, size_t *count)
{
	const OrtApi *api = base->GetApi(API_VERSION);
	size_t length = strlen(name) + 1;
	struct factory *factory;

	if (!api)
		return base->GetApi(1)->CreateStatus(ORT_EP_FAIL,
						     "zdpu needs ONNX Runtime 1.23 or later");
	factory = room ? malloc(sizeof(*factory) + length) : NULL;
	if (!factory)
		return api->CreateStatus(ORT_EP_FAIL, "zdpu: out of memory");
	factory->base = (OrtEpFactory){
		.ort_version_supported = API_VERSION,
		.GetName = get_name,
		.GetVendor = get_vendor,
		.GetSupportedDevices = get_devices,
		.CreateEp = create_ep,
		.ReleaseEp = release_ep,
		.GetVendorId = get_vendor_id,
		.GetVersion = get_version,
		.CreateDataTransfer = create_no_data_transfer,
		.IsStreamAware = is_stream_aware,
	};
	factory->api = api;
	memcpy(factory->name, name, length);
	factories[0] = &factory->base;
	*count = 1;
	return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory)
{
	free(factory);
	return NULL;
}
