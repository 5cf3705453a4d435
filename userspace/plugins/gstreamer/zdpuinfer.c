// SPDX-License-Identifier: MIT
/*
 * zdpuinfer: a GStreamer element that finds objects in video. See Documentation/detection.md.
 *
 * The upstream thread converts each frame and submits it. The source pad's own task waits for the
 * oldest, decodes its boxes and pushes it on, so that those three stages and the DPU overlap, and
 * no frame has to wait for a later one.
 */
#include <float.h>
#include <math.h>

#include <gst/video/video.h>

#include <zdpu/detect.h>

#define MAX_REQUESTS 32
#define USUAL_REQUESTS 3
#define MODEL_DEFAULT (-1.0)

#define VIDEO_CAPS GST_VIDEO_CAPS_MAKE("{ NV12, YUY2, RGB, BGR, GRAY8, RGBA, RGBx }")

struct slot {
	struct zdpu_request *request;
	GstBuffer *buffer;
};

struct settings {
	char *model, *device;
	double score, iou;
	unsigned int requests;
	gboolean draw, post_messages;
};

G_DECLARE_FINAL_TYPE(GstZdpuInfer, gst_zdpu_infer, GST, ZDPU_INFER, GstElement)

struct _GstZdpuInfer {
	GstElement element;
	GstPad *sink, *source;
	struct settings settings; /* under the object's lock */
	GstVideoInfo video;	  /* changes only while no frame is under way */
	struct slot slots[MAX_REQUESTS];
	unsigned int slot_count;

	GMutex lock; /* of what follows */
	GCond changed;
	guint64 submitted, finished; /* frame n is in slot n % slot_count */
	GstFlowReturn flow;
};

G_DEFINE_TYPE(GstZdpuInfer, gst_zdpu_infer, GST_TYPE_ELEMENT)

static GstFlowReturn refuse_frame(GstZdpuInfer *self, const char *why)
{
	GST_ELEMENT_ERROR(self, STREAM, FAILED, ("%s", why), (NULL));
	return GST_FLOW_ERROR;
}

static enum zdpu_pixel_format pixel_format(GstVideoFormat format)
{
	switch (format) {
	case GST_VIDEO_FORMAT_NV12:
		return ZDPU_PIXELS_NV12;
	case GST_VIDEO_FORMAT_YUY2:
		return ZDPU_PIXELS_YUYV;
	case GST_VIDEO_FORMAT_RGB:
		return ZDPU_PIXELS_RGB;
	case GST_VIDEO_FORMAT_BGR:
		return ZDPU_PIXELS_BGR;
	case GST_VIDEO_FORMAT_GRAY8:
		return ZDPU_PIXELS_GREY;
	default:
		return ZDPU_PIXELS_RGBA;
	}
}

/* A buffer's own strides and offsets, where it has any, outrank those of the caps. */
static struct zdpu_frame frame_of(const GstVideoInfo *video, GstBuffer *buffer,
				  const GstMapInfo *map)
{
	const GstVideoMeta *meta = gst_buffer_get_video_meta(buffer);
	const gsize *offsets = meta ? meta->offset : video->offset;
	const gint *strides = meta ? meta->stride : video->stride;
	struct zdpu_frame frame = {
		.size = sizeof(frame),
		.format = pixel_format(GST_VIDEO_INFO_FORMAT(video)),
		.width = video->width,
		.height = video->height,
		.data = map->data,
		.bytes = map->size,
		.offset = offsets[0],
		.stride = strides[0],
		.chroma_offset = offsets[1],
		.chroma_stride = strides[1],
	};

	if (video->colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT709)
		frame.flags |= ZDPU_FRAME_BT709;
	if (video->colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255)
		frame.flags |= ZDPU_FRAME_FULL_RANGE;
	return frame;
}

static GstFlowReturn submit(GstZdpuInfer *self, struct zdpu_request *request, GstBuffer *buffer)
{
	struct zdpu_frame frame;
	struct zdpu_error err;
	GstMapInfo map;
	int ret;

	if (!gst_buffer_map(buffer, &map, GST_MAP_READ))
		return refuse_frame(self, "cannot read a frame");
	frame = frame_of(&self->video, buffer, &map);
	ret = zdpu_request_set_frame(request, 0, &frame, NULL, &err);
	gst_buffer_unmap(buffer, &map);
	if (ret || zdpu_request_submit(request, &err))
		return refuse_frame(self, err.message);
	return GST_FLOW_OK;
}

static GstFlowReturn draw(GstZdpuInfer *self, GstBuffer *buffer, const struct zdpu_detection *found,
			  size_t count)
{
	struct zdpu_frame frame;
	struct zdpu_error err;
	GstMapInfo map;
	int ret;

	if (!gst_buffer_map(buffer, &map, GST_MAP_READWRITE))
		return refuse_frame(self, "cannot write to a frame");
	frame = frame_of(&self->video, buffer, &map);
	ret = zdpu_draw_detections(&frame, found, count, &err);
	gst_buffer_unmap(buffer, &map);
	return ret ? refuse_frame(self, err.message) : GST_FLOW_OK;
}

/* Attaches a region to @buffer, and appends a copy of its description to @list. */
static void add_region(GstBuffer *buffer, GValue *list, const struct zdpu_detection *d)
{
	char *label = d->name ? g_utf8_make_valid(d->name, -1) : g_strdup_printf("%u", d->class_id);
	guint x = (guint)floorf(d->x1), y = (guint)floorf(d->y1);
	guint width = (guint)ceilf(d->x2) - x, height = (guint)ceilf(d->y2) - y;
	GstStructure *description =
		gst_structure_new("detection", "label", G_TYPE_STRING, label, "label_id",
				  G_TYPE_INT, (gint)d->class_id, "confidence", G_TYPE_DOUBLE,
				  (double)d->score, "x", G_TYPE_UINT, x, "y", G_TYPE_UINT, y,
				  "width", G_TYPE_UINT, width, "height", G_TYPE_UINT, height, NULL);
	GValue item = G_VALUE_INIT;

	g_value_init(&item, GST_TYPE_STRUCTURE);
	gst_value_set_structure(&item, description);
	gst_value_array_append_and_take_value(list, &item);
	gst_video_region_of_interest_meta_add_param(
		gst_buffer_add_video_region_of_interest_meta(buffer, label, x, y, width, height),
		description);
	g_free(label);
}

static void post(GstZdpuInfer *self, GstBuffer *buffer, const GValue *list)
{
	GstStructure *results = gst_structure_new(
		"zdpu-detections", "timestamp", G_TYPE_UINT64, GST_BUFFER_PTS(buffer), "width",
		G_TYPE_INT, self->video.width, "height", G_TYPE_INT, self->video.height, NULL);

	gst_structure_set_value(results, "detections", list);
	gst_element_post_message(&self->element,
				 gst_message_new_element(GST_OBJECT(self), results));
}

/* To the library, 0 stands for the model's own. */
static float threshold(double value)
{
	return value < 0 ? 0 : MAX((float)value, FLT_MIN);
}

static GstFlowReturn annotate(GstZdpuInfer *self, struct slot *slot)
{
	struct zdpu_detect_options options = { sizeof(options) };
	struct zdpu_detection found[ZDPU_USUAL_DETECTIONS];
	GValue list = G_VALUE_INIT;
	struct settings settings;
	struct zdpu_error err;
	int count;

	GST_OBJECT_LOCK(self);
	settings = self->settings;
	GST_OBJECT_UNLOCK(self);
	options.score = threshold(settings.score);
	options.iou = threshold(settings.iou);
	if (zdpu_request_wait(slot->request, -1, &err))
		return refuse_frame(self, err.message);
	count = zdpu_request_detect(slot->request, &options, found, G_N_ELEMENTS(found), &err);
	if (count < 0)
		return refuse_frame(self, err.message);

	slot->buffer = gst_buffer_make_writable(slot->buffer);
	g_value_init(&list, GST_TYPE_ARRAY);
	for (int i = 0; i < count; i++)
		add_region(slot->buffer, &list, &found[i]);
	if (settings.post_messages)
		post(self, slot->buffer, &list);
	g_value_unset(&list);
	return settings.draw && count ? draw(self, slot->buffer, found, count) : GST_FLOW_OK;
}

static void set_flow(GstZdpuInfer *self, GstFlowReturn flow)
{
	g_mutex_lock(&self->lock);
	self->flow = flow;
	g_cond_broadcast(&self->changed);
	g_mutex_unlock(&self->lock);
}

/* Waits until at most @count frames are under way, or the flow has stopped. */
static GstFlowReturn wait_for_frames(GstZdpuInfer *self, unsigned int count)
{
	GstFlowReturn flow;

	g_mutex_lock(&self->lock);
	while (self->flow == GST_FLOW_OK && self->submitted - self->finished > count)
		g_cond_wait(&self->changed, &self->lock);
	flow = self->flow;
	g_mutex_unlock(&self->lock);
	return flow;
}

static GstFlowReturn push_oldest(GstZdpuInfer *self)
{
	struct slot *slot = &self->slots[self->finished % self->slot_count];
	GstFlowReturn flow = annotate(self, slot);
	GstBuffer *buffer = g_steal_pointer(&slot->buffer);

	if (flow == GST_FLOW_OK)
		return gst_pad_push(self->source, buffer);
	gst_buffer_unref(buffer);
	return flow;
}

static void output_task(gpointer data)
{
	GstZdpuInfer *self = data;

	g_mutex_lock(&self->lock);
	while (self->flow == GST_FLOW_OK && self->submitted == self->finished)
		g_cond_wait(&self->changed, &self->lock);
	if (self->flow == GST_FLOW_OK) {
		GstFlowReturn flow;

		g_mutex_unlock(&self->lock);
		flow = push_oldest(self);
		g_mutex_lock(&self->lock);
		self->finished++;
		if (self->flow == GST_FLOW_OK)
			self->flow = flow;
		g_cond_broadcast(&self->changed);
	}
	if (self->flow != GST_FLOW_OK)
		gst_pad_pause_task(self->source);
	g_mutex_unlock(&self->lock);
}

static GstFlowReturn chain(GstPad *pad, GstObject *parent, GstBuffer *buffer)
{
	GstZdpuInfer *self = GST_ZDPU_INFER(parent);
	struct slot *slot = &self->slots[self->submitted % self->slot_count];
	GstFlowReturn flow = gst_pad_has_current_caps(pad) ?
				     wait_for_frames(self, self->slot_count - 1) :
				     GST_FLOW_NOT_NEGOTIATED;

	if (flow == GST_FLOW_OK)
		flow = submit(self, slot->request, buffer);
	if (flow != GST_FLOW_OK) {
		gst_buffer_unref(buffer);
		return flow;
	}
	g_mutex_lock(&self->lock);
	slot->buffer = buffer;
	self->submitted++;
	g_cond_broadcast(&self->changed);
	g_mutex_unlock(&self->lock);
	return GST_FLOW_OK;
}

/* Neither thread may be at work. */
static void drop_frames(GstZdpuInfer *self)
{
	for (; self->finished < self->submitted; self->finished++) {
		struct slot *slot = &self->slots[self->finished % self->slot_count];

		zdpu_request_wait(slot->request, -1, &(struct zdpu_error){ 0 });
		gst_clear_buffer(&slot->buffer);
	}
}

static gboolean start_flow(GstZdpuInfer *self)
{
	set_flow(self, GST_FLOW_FLUSHING);
	gst_pad_pause_task(self->source);
	drop_frames(self);
	set_flow(self, GST_FLOW_OK);
	return gst_pad_start_task(self->source, output_task, self, NULL);
}

/* What belongs to the stream must not overtake the frames before it. */
static gboolean sink_event(GstPad *pad, GstObject *parent, GstEvent *event)
{
	GstZdpuInfer *self = GST_ZDPU_INFER(parent);
	GstEventType type = GST_EVENT_TYPE(event);
	GstFlowReturn flow = GST_FLOW_OK;
	gboolean done;
	GstCaps *caps;

	if (type == GST_EVENT_FLUSH_START)
		set_flow(self, GST_FLOW_FLUSHING);
	else if (type != GST_EVENT_FLUSH_STOP && GST_EVENT_IS_SERIALIZED(event))
		flow = wait_for_frames(self, 0);
	/* No later frame can now carry this failure upstream, where it is usually reported. */
	if (type == GST_EVENT_EOS && flow < GST_FLOW_EOS && flow != GST_FLOW_ERROR)
		GST_ELEMENT_FLOW_ERROR(self, flow);
	if (type == GST_EVENT_CAPS) {
		gst_event_parse_caps(event, &caps);
		if (flow == GST_FLOW_FLUSHING || !gst_video_info_from_caps(&self->video, caps)) {
			gst_event_unref(event);
			return FALSE;
		}
	}
	done = gst_pad_event_default(pad, parent, event);
	if (type == GST_EVENT_FLUSH_STOP ||
	    (flow == GST_FLOW_EOS && (type == GST_EVENT_STREAM_START || type == GST_EVENT_SEGMENT)))
		return start_flow(self) && done;
	return done;
}

/* Upstream's pool needs buffers for the frames that are under way here, too. */
static void reserve_buffers(GstZdpuInfer *self, GstQuery *query)
{
	GstBufferPool *pool = NULL;
	guint size, least, most;

	if (!gst_query_get_n_allocation_pools(query)) {
		gst_query_add_allocation_pool(query, NULL, self->video.size, self->slot_count, 0);
		return;
	}
	gst_query_parse_nth_allocation_pool(query, 0, &pool, &size, &least, &most);
	least += self->slot_count;
	gst_query_set_nth_allocation_pool(query, 0, pool, size, most ? MIN(least, most) : least,
					  most);
	gst_clear_object(&pool);
}

static gboolean sink_query(GstPad *pad, GstObject *parent, GstQuery *query)
{
	GstZdpuInfer *self = GST_ZDPU_INFER(parent);
	gboolean answered;

	if (GST_QUERY_IS_SERIALIZED(query) && wait_for_frames(self, 0) == GST_FLOW_FLUSHING)
		return FALSE;
	answered = gst_pad_query_default(pad, parent, query);
	if (GST_QUERY_TYPE(query) != GST_QUERY_ALLOCATION)
		return answered;
	reserve_buffers(self, query);
	return TRUE;
}

static gboolean activate_source(GstPad *pad, GstObject *parent, GstPadMode mode, gboolean active)
{
	GstZdpuInfer *self = GST_ZDPU_INFER(parent);

	if (mode != GST_PAD_MODE_PUSH)
		return FALSE;
	if (active)
		return start_flow(self);
	set_flow(self, GST_FLOW_FLUSHING);
	return gst_pad_stop_task(pad);
}

static void close_model(GstZdpuInfer *self)
{
	drop_frames(self);
	while (self->slot_count)
		zdpu_request_del(self->slots[--self->slot_count].request);
}

/* The requests keep the model and the device alive. */
static gboolean make_requests(GstZdpuInfer *self, const struct settings *settings,
			      struct zdpu_error *err)
{
	struct zdpu_device *device = zdpu_device_open(settings->device, NULL, err);
	struct zdpu_model *model =
		device ? zdpu_model_load(device, settings->model, NULL, err) : NULL;

	if (model && !zdpu_model_detector(model))
		g_snprintf(err->message, sizeof(err->message),
			   "%s gives no boxes; make it with 'zdpu compile --task detect'",
			   settings->model);
	while (model && zdpu_model_detector(model) && self->slot_count < settings->requests) {
		self->slots[self->slot_count].request = zdpu_request_new(model, err);
		if (!self->slots[self->slot_count].request)
			break;
		self->slot_count++;
	}
	zdpu_model_del(model);
	zdpu_device_close(device);
	return self->slot_count == settings->requests;
}

static gboolean open_model(GstZdpuInfer *self)
{
	struct zdpu_error err = { .message = "the model property is not set" };
	struct settings settings;
	gboolean opened;

	GST_OBJECT_LOCK(self);
	settings = self->settings;
	settings.model = g_strdup(settings.model);
	settings.device = g_strdup(settings.device);
	GST_OBJECT_UNLOCK(self);
	opened = settings.model && make_requests(self, &settings, &err);
	if (!opened) {
		close_model(self);
		GST_ELEMENT_ERROR(self, RESOURCE, OPEN_READ, ("%s", err.message), (NULL));
	}
	g_free(settings.model);
	g_free(settings.device);
	return opened;
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange change)
{
	GstZdpuInfer *self = GST_ZDPU_INFER(element);
	GstStateChangeReturn result;

	if (change == GST_STATE_CHANGE_READY_TO_PAUSED && !open_model(self))
		return GST_STATE_CHANGE_FAILURE;
	result = GST_ELEMENT_CLASS(gst_zdpu_infer_parent_class)->change_state(element, change);
	if (change == GST_STATE_CHANGE_PAUSED_TO_READY ||
	    (change == GST_STATE_CHANGE_READY_TO_PAUSED && result == GST_STATE_CHANGE_FAILURE))
		close_model(self);
	return result;
}

/* A property's id is one more than its place in struct settings. */
#define PROPERTY(member) (offsetof(struct settings, member) + 1)

static void set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
	void *member = (char *)&GST_ZDPU_INFER(object)->settings + id - 1;

	GST_OBJECT_LOCK(object);
	if (G_VALUE_HOLDS_STRING(value)) {
		g_free(*(char **)member);
		*(char **)member = g_value_dup_string(value);
	} else if (G_VALUE_HOLDS_DOUBLE(value)) {
		*(double *)member = g_value_get_double(value);
	} else if (G_VALUE_HOLDS_UINT(value)) {
		*(unsigned int *)member = g_value_get_uint(value);
	} else {
		*(gboolean *)member = g_value_get_boolean(value);
	}
	GST_OBJECT_UNLOCK(object);
}

static void get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
	const void *member = (char *)&GST_ZDPU_INFER(object)->settings + id - 1;

	GST_OBJECT_LOCK(object);
	if (G_VALUE_HOLDS_STRING(value))
		g_value_set_string(value, *(char *const *)member);
	else if (G_VALUE_HOLDS_DOUBLE(value))
		g_value_set_double(value, *(const double *)member);
	else if (G_VALUE_HOLDS_UINT(value))
		g_value_set_uint(value, *(const unsigned int *)member);
	else
		g_value_set_boolean(value, *(const gboolean *)member);
	GST_OBJECT_UNLOCK(object);
}

static void install_properties(GObjectClass *object)
{
	const GParamFlags usual = G_PARAM_READWRITE | G_PARAM_CONSTRUCT | G_PARAM_STATIC_STRINGS;
	const GParamFlags fixed = usual | GST_PARAM_MUTABLE_READY;
	const GParamFlags live = usual | GST_PARAM_MUTABLE_PLAYING;

	object->set_property = set_property;
	object->get_property = get_property;
	g_object_class_install_property(
		object, PROPERTY(model),
		g_param_spec_string("model", "Model", "A file from 'zdpu compile --task detect'",
				    NULL, fixed));
	g_object_class_install_property(
		object, PROPERTY(device),
		g_param_spec_string("device", "Device", "auto, emu, ref or a path under /dev/accel",
				    "auto", fixed));
	g_object_class_install_property(
		object, PROPERTY(requests),
		g_param_spec_uint("requests", "Requests",
				  "How many frames may be under way at once", 1, MAX_REQUESTS,
				  USUAL_REQUESTS, fixed));
	g_object_class_install_property(
		object, PROPERTY(score),
		g_param_spec_double("score", "Score", "A box must score more; -1 for the model's",
				    MODEL_DEFAULT, 1, MODEL_DEFAULT, live));
	g_object_class_install_property(
		object, PROPERTY(iou),
		g_param_spec_double(
			"iou", "IoU",
			"A box goes if it overlaps a better one more; -1 for the model's",
			MODEL_DEFAULT, 1, MODEL_DEFAULT, live));
	g_object_class_install_property(object, PROPERTY(draw),
					g_param_spec_boolean("draw", "Draw",
							     "Draw the boxes into the frames",
							     FALSE, live));
	g_object_class_install_property(
		object, PROPERTY(post_messages),
		g_param_spec_boolean("post-messages", "Post messages",
				     "Post the boxes of each frame on the bus", TRUE, live));
}

static void finalize(GObject *object)
{
	GstZdpuInfer *self = GST_ZDPU_INFER(object);

	g_free(self->settings.model);
	g_free(self->settings.device);
	g_cond_clear(&self->changed);
	g_mutex_clear(&self->lock);
	G_OBJECT_CLASS(gst_zdpu_infer_parent_class)->finalize(object);
}

static GstStaticPadTemplate sink_template =
	GST_STATIC_PAD_TEMPLATE("sink", GST_PAD_SINK, GST_PAD_ALWAYS, GST_STATIC_CAPS(VIDEO_CAPS));
static GstStaticPadTemplate source_template =
	GST_STATIC_PAD_TEMPLATE("src", GST_PAD_SRC, GST_PAD_ALWAYS, GST_STATIC_CAPS(VIDEO_CAPS));

static void gst_zdpu_infer_class_init(GstZdpuInferClass *class)
{
	GstElementClass *element = GST_ELEMENT_CLASS(class);

	G_OBJECT_CLASS(class)->finalize = finalize;
	install_properties(G_OBJECT_CLASS(class));
	element->change_state = change_state;
	gst_element_class_add_static_pad_template(element, &sink_template);
	gst_element_class_add_static_pad_template(element, &source_template);
	gst_element_class_set_static_metadata(
		element, "DPU object detector", "Filter/Analyzer/Video",
		"Finds objects in video on a DPUCZDX8G", "The zdpu authors");
}

static GstPad *add_pad(GstZdpuInfer *self, GstStaticPadTemplate *template)
{
	GstPad *pad = gst_pad_new_from_static_template(template, template->name_template);

	GST_PAD_SET_PROXY_CAPS(pad);
	GST_PAD_SET_PROXY_ALLOCATION(pad);
	gst_element_add_pad(&self->element, pad);
	return pad;
}

static void gst_zdpu_infer_init(GstZdpuInfer *self)
{
	g_mutex_init(&self->lock);
	g_cond_init(&self->changed);
	self->sink = add_pad(self, &sink_template);
	self->source = add_pad(self, &source_template);
	gst_pad_set_chain_function(self->sink, chain);
	gst_pad_set_event_function(self->sink, sink_event);
	gst_pad_set_query_function(self->sink, sink_query);
	gst_pad_set_activatemode_function(self->source, activate_source);
}

static gboolean plugin_init(GstPlugin *plugin)
{
	return gst_element_register(plugin, "zdpuinfer", GST_RANK_NONE, gst_zdpu_infer_get_type());
}

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, zdpu, "Neural networks on a DPUCZDX8G",
		  plugin_init, VERSION, "MIT/X11", PACKAGE, "zdpu")
