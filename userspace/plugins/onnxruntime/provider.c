// SPDX-License-Identifier: MIT
/*
 * ONNX Runtime first asks which nodes the provider wants, and then has it compile them. Only the
 * compiler knows the answer to the first, so the work is done there and handed over later.
 */
#include "provider.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "kernel.h"

/* What marks an EPContext node as ours. */
#define CONTEXT_SOURCE "zdpu"
/* The attribute that holds the stretch itself where the batch is open. It is free for any use. */
#define CONTEXT_MODEL "notes"

struct compiled {
	struct compiled *next;
	struct kernel *kernel;
	bool attached;
};

struct provider {
	OrtEp ep; /* first, so that ONNX Runtime's pointer is ours */
	const OrtApi *api;
	const OrtLogger *logger;
	const char *name;
	bool writes_context;
	struct zdpu_device *device;
	struct compiled *compiled; /* the latest first */
	/* Of an EPContext node. ONNX Runtime only logs an error in its first question. */
	struct zdpu_error damage;
};

static void __attribute__((format(printf, 3, 4)))
say(const struct provider *provider, OrtLoggingLevel level, const char *format, ...)
{
	char message[sizeof(struct zdpu_error) + 256];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	provider->api->ReleaseStatus(
		provider->api->Logger_LogMessage(provider->logger, level, message, "zdpu", 0, ""));
}

static void say_refused(void *provider, const char *why)
{
	say(provider, ORT_LOGGING_LEVEL_INFO, "left to ONNX Runtime: %s", why);
}

/* Takes @kernel, which may be NULL, even if it fails. */
static void claim(struct task *task, struct provider *provider, OrtEpGraphSupportInfo *support,
		  struct kernel *kernel, struct node *const *nodes, size_t count)
{
	const OrtNodeFusionOptions options = { API_VERSION, .drop_constant_initializers = true };
	const OrtNode **handles = task_alloc(task, count, sizeof(void *));
	struct compiled *compiled = handles ? malloc(sizeof(*compiled)) : NULL;

	if (!compiled) {
		kernel_del(kernel);
		task_fail(task, "out of memory");
		return;
	}
	*compiled = (struct compiled){ provider->compiled, kernel };
	provider->compiled = compiled;
	for (size_t i = 0; i < count; i++)
		handles[i] = nodes[i]->handle;
	ORT_OF(task, task->api->GetEpApi(), EpGraphSupportInfo_AddNodesToFuse, support, handles,
	       count, &options);
}

static struct file string_attribute(struct task *task, const OrtNode *node, const char *name)
{
	const OrtOpAttr *attribute = NULL;
	struct file value = { 0 };

	task->api->ReleaseStatus(task->api->Node_GetAttributeByName(node, name, &attribute));
	if (attribute)
		value.data = task_read_attribute(task, attribute, ORT_OP_ATTR_STRING, &value.size);
	return value;
}

static bool is_our_context(struct task *task, const OrtNode *node)
{
	return task_is_op(task, node, "EPContext") &&
	       !strcmp(string_attribute(task, node, "source").data ?: "", CONTEXT_SOURCE);
}

static void claim_context(struct task *task, struct provider *provider,
			  OrtEpGraphSupportInfo *support, struct node *node)
{
	struct file code = string_attribute(task, node->handle, "ep_cache_context");
	struct file source = string_attribute(task, node->handle, CONTEXT_MODEL);
	struct kernel *kernel;
	struct zdpu_error err;

	code.data = code.data ?: "";
	kernel = kernel_new(task->api, provider->device, code, &err);
	if (!kernel)
		provider->damage = err;
	else if (source.size && !kernel_set_source(kernel, source))
		task_fail(task, "out of memory");
	claim(task, provider, support, kernel, &node, 1);
}

/* Gives the error of a stretch that is left to ONNX Runtime, or 0. */
static int claim_stretch(struct task *task, struct provider *provider,
			 OrtEpGraphSupportInfo *support, const struct graph *graph, int stretch)
{
	struct node **nodes = task_alloc(task, graph->count, sizeof(void *));
	struct kernel *kernel;
	struct zdpu_error err;
	const char *name = "";
	struct file file;
	size_t count = 0;

	for (size_t i = 0; nodes && i < graph->count; i++)
		if (graph->nodes[i].stretch == stretch)
			nodes[count++] = &graph->nodes[i];
	file = count ? graph_write(task, graph, nodes, count, stretch) : (struct file){ 0 };
	if (!file.data || !ORT(task, Node_GetName, nodes[count - 1]->handle, &name))
		return 0;
	kernel = kernel_new(task->api, provider->device, file, &err);
	if (!kernel) {
		bool usual = err.code == ZDPU_ERROR_NOT_ON_DPU ||
			     err.code == ZDPU_ERROR_NEEDS_CALIBRATION;

		say(provider, usual ? ORT_LOGGING_LEVEL_INFO : ORT_LOGGING_LEVEL_WARNING,
		    "left to ONNX Runtime: the %zu nodes up to '%s': %s", count, name, err.message);
		return err.code;
	}
	say(provider, ORT_LOGGING_LEVEL_INFO, "taken: the %zu nodes up to '%s'", count, name);
	for (unsigned int i = 0; kernel_note(kernel, i); i++)
		say(provider, ORT_LOGGING_LEVEL_WARNING, "%s", kernel_note(kernel, i));
	claim(task, provider, support, kernel, nodes, count);
	return 0;
}

static void claim_stretches(struct task *task, struct provider *provider,
			    OrtEpGraphSupportInfo *support, struct graph *graph)
{
	bool in_float = false;

	graph_find_stretches(task, graph, say_refused, provider);
	for (int stretch = 0; stretch < graph->stretch_count && !task->status; stretch++) {
		/* Each stretch holds a copy of its weights, which should not last. */
		struct task one = { task->api };

		in_float |= claim_stretch(&one, provider, support, graph, stretch) ==
			    ZDPU_ERROR_NEEDS_CALIBRATION;
		task_check(task, task_end(&one));
	}
	if (!provider->compiled)
		say(provider, ORT_LOGGING_LEVEL_WARNING,
		    "nothing of this model runs on the DPU: %s",
		    in_float ?
			    "it is in float; 'zdpu quantize' makes one that can" :
			    "the log at level 1 gives the reasons; fix any open size but the batch");
}

static OrtStatus *get_capability(OrtEp *ep, const OrtGraph *handle, OrtEpGraphSupportInfo *support)
{
	struct provider *provider = (struct provider *)ep;
	struct task task = { provider->api };
	const OrtNode *parent = NULL;
	bool precompiled = false;
	struct graph graph;

	/* The body of a Loop or If stays with its node. */
	if (!ORT(&task, Graph_GetParentNode, handle, &parent) || parent ||
	    !graph_read(&task, &graph, handle))
		return task_end(&task);
	for (size_t i = 0; i < graph.count; i++) {
		if (!is_our_context(&task, graph.nodes[i].handle))
			continue;
		claim_context(&task, provider, support, &graph.nodes[i]);
		precompiled = true;
	}
	if (!precompiled)
		claim_stretches(&task, provider, support, &graph);
	return task_end(&task);
}

static const char **names_of(struct task *task, struct values values)
{
	const char **names = task_alloc(task, values.count, sizeof(*names));

	for (size_t i = 0; names && i < values.count; i++)
		names[i] = task_value_name(task, values.items[i]);
	return names;
}

/* The code is always embedded, so that the model stays one file. */
static void write_context(struct task *task, const OrtNode *fused, struct file code,
			  struct file source, OrtNode **context)
{
	static const int64_t yes = 1;
	const struct {
		const char *name;
		const void *data;
		int size;
		OrtOpAttrType type;
	} values[] = {
		{ "ep_cache_context", code.data, (int)code.size, ORT_OP_ATTR_STRING },
		{ CONTEXT_MODEL, source.data ?: "", (int)source.size, ORT_OP_ATTR_STRING },
		{ "source", CONTEXT_SOURCE, sizeof(CONTEXT_SOURCE) - 1, ORT_OP_ATTR_STRING },
		{ "ep_sdk_version", zdpu_version(), (int)strlen(zdpu_version()),
		  ORT_OP_ATTR_STRING },
		{ "embed_mode", &yes, 1, ORT_OP_ATTR_INT },
		{ "main_context", &yes, 1, ORT_OP_ATTR_INT },
	};
	OrtOpAttr *attributes[sizeof(values) / sizeof(values[0])] = { 0 };
	const size_t count = sizeof(values) / sizeof(values[0]);
	struct values inputs = task_values(task, fused, INPUTS);
	struct values outputs = task_values(task, fused, OUTPUTS);
	const char **input_names = names_of(task, inputs), **output_names = names_of(task, outputs);
	const char *name = "";

	for (size_t i = 0; i < count; i++)
		ORT(task, CreateOpAttr, values[i].name, values[i].data, values[i].size,
		    values[i].type, &attributes[i]);
	ORT(task, Node_GetName, fused, &name);
	/* It clears the places of the attributes that it takes. */
	ORT_OF(task, task->api->GetModelEditorApi(), CreateNode, "EPContext", "com.microsoft", name,
	       input_names, inputs.count, output_names, outputs.count, attributes, count, context);
	for (size_t i = 0; i < count; i++)
		task->api->ReleaseOpAttr(attributes[i]);
}

static OrtNodeComputeInfo *hand_over(struct task *task, const struct provider *provider,
				     const OrtNode *fused, OrtNode **context)
{
	struct values outputs = task_values(task, fused, OUTPUTS);
	const char *output = outputs.count ? task_value_name(task, outputs.items[0]) : "";
	struct compiled *found = provider->compiled;
	struct zdpu_error err;

	while (found && (found->attached || !kernel_has_output(found->kernel, output)))
		found = found->next;
	if (!found) {
		task_fail(task, "no compiled code gives '%s'", output);
		return NULL;
	}
	found->attached = true;
	if (context) {
		struct file code, source = kernel_source(task, found->kernel, fused);

		code.data = (void *)kernel_bytes(found->kernel, &code.size, &err);
		if (!code.data)
			task_fail(task, "%s", err.message);
		else if (code.size + source.size > INT_MAX)
			task_fail(task, "the code is too large to embed");
		else
			write_context(task, fused, code, source, context);
	}
	return kernel_attach(task, found->kernel, fused);
}

static OrtStatus *compile(OrtEp *ep, const OrtGraph **graphs, const OrtNode **fused, size_t count,
			  OrtNodeComputeInfo **infos, OrtNode **contexts)
{
	const struct provider *provider = (const struct provider *)ep;
	struct task task = { provider->api };

	if (provider->damage.code)
		task_fail(&task, "the code in an EPContext node cannot be used: %s",
			  provider->damage.message);
	for (size_t i = 0; i < count && !task.status; i++)
		infos[i] = hand_over(&task, provider, fused[i],
				     provider->writes_context ? &contexts[i] : NULL);
	return task_end(&task);
}

/* The kernels go with the provider. */
static void release_compute_infos(OrtEp *ep, OrtNodeComputeInfo **infos, size_t count)
{
}

static const char *get_name(const OrtEp *ep)
{
	return ((const struct provider *)ep)->name;
}

/* NULL if it is not set. */
static const char *session_setting(struct task *task, const OrtSessionOptions *options,
				   const char *key)
{
	char *value = NULL;
	size_t size = 0;
	int present = 0;

	if (ORT(task, HasSessionConfigEntry, options, key, &present) && present &&
	    ORT(task, GetSessionConfigEntry, options, key, NULL, &size))
		value = task_alloc(task, size, 1);
	return value && ORT(task, GetSessionConfigEntry, options, key, value, &size) ? value : NULL;
}

static const char *provider_setting(struct task *task, const struct provider *provider,
				    const OrtSessionOptions *options, const char *name)
{
	char key[256];

	snprintf(key, sizeof(key), "ep.%s.%s", provider->name, name);
	for (char *c = key; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return session_setting(task, options, key);
}

static bool open_device(struct task *task, struct provider *provider,
			const OrtSessionOptions *options)
{
	const char *name = provider_setting(task, provider, options, "device");
	const char *target = provider_setting(task, provider, options, "target");
	const char *threads = provider_setting(task, provider, options, "threads");
	struct zdpu_device_options settings = { sizeof(settings) };
	const struct zdpu_device_info *info;
	struct zdpu_error err;

	if (threads && (!*threads || strlen(threads) > 4 || threads[strspn(threads, "0123456789")]))
		return task_fail(task, "the option 'threads' is '%s', and not a count", threads);
	if (threads)
		settings.threads = strtoul(threads, NULL, 10);
	if (!target || !zdpu_fingerprint_parse(target, &settings.fingerprint, &err))
		provider->device = zdpu_device_open(name, &settings, &err);
	if (!provider->device)
		return task_fail(task, "%s", err.message);

	info = zdpu_device_info(provider->device);
	if (target && info->kind == ZDPU_DEVICE_DPU && info->fingerprint != settings.fingerprint)
		return task_fail(task, "%s is not a %s; leave out the option 'target'", info->name,
				 target);
	if (info->kind != ZDPU_DEVICE_DPU && !name && !getenv("ZDPU_DEVICE"))
		say(provider, ORT_LOGGING_LEVEL_WARNING,
		    "there is no DPU, so this runs on the emulator");
	return !task->status;
}

OrtEp *provider_new(struct task *task, const char *name, const OrtSessionOptions *options,
		    const OrtLogger *logger)
{
	struct provider *provider = malloc(sizeof(*provider));

	if (!provider) {
		task_fail(task, "out of memory");
		return NULL;
	}
	*provider = (struct provider){
		.ep = { API_VERSION, get_name, get_capability, compile, release_compute_infos },
		.api = task->api,
		.logger = logger,
		.name = name,
		.writes_context =
			!strcmp(session_setting(task, options, "ep.context_enable") ?: "", "1"),
	};
	if (open_device(task, provider, options))
		return &provider->ep;
	provider_del(&provider->ep);
	return NULL;
}

void provider_del(OrtEp *ep)
{
	struct provider *provider = (struct provider *)ep;

	while (provider->compiled) {
		struct compiled *next = provider->compiled->next;

		kernel_del(provider->compiled->kernel);
		free(provider->compiled);
		provider->compiled = next;
	}
	zdpu_device_close(provider->device);
	free(provider);
}
