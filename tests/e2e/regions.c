// SPDX-License-Identifier: MIT
/*
 * regions PIPELINE: prints the milliseconds, class and corners of each region that reaches "sink".
 * It seeks to 200 ms while frames are under way, and then plays again from the start.
 */
#include <stdio.h>

#include <gst/video/video.h>

static void print_regions(GstElement *sink, GstBuffer *buffer, GstPad *pad, gpointer data)
{
	GstVideoRegionOfInterestMeta *roi;
	gpointer state = NULL;

	while ((roi = (void *)gst_buffer_iterate_meta_filtered(
			buffer, &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)))
		printf("%u %s %u %u %u %u\n", (guint)(GST_BUFFER_PTS(buffer) / GST_MSECOND),
		       g_quark_to_string(roi->roi_type), roi->x, roi->y, roi->x + roi->w,
		       roi->y + roi->h);
}

static gboolean play(GstElement *pipeline)
{
	GstMessage *end;

	gst_element_set_state(pipeline, GST_STATE_PLAYING);
	end = gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE,
					 GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
	gst_element_set_state(pipeline, GST_STATE_NULL);
	return GST_MESSAGE_TYPE(end) == GST_MESSAGE_EOS;
}

int main(int argc, char **argv)
{
	GstElement *pipeline, *sink;

	gst_init(&argc, &argv);
	pipeline = gst_parse_launch(argv[1], NULL);
	sink = gst_bin_get_by_name(GST_BIN(pipeline), "sink");
	g_object_set(sink, "signal-handoffs", TRUE, NULL);
	g_signal_connect(sink, "handoff", G_CALLBACK(print_regions), NULL);

	gst_element_set_state(pipeline, GST_STATE_PAUSED);
	gst_element_get_state(pipeline, NULL, NULL, GST_CLOCK_TIME_NONE);
	return !gst_element_seek_simple(pipeline, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
					200 * GST_MSECOND) ||
	       !play(pipeline) || !play(pipeline);
}
