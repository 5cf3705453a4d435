/* SPDX-License-Identifier: GPL-2.0-only */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM zdpu

#if !defined(ZDPU_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define ZDPU_TRACE_H

#include <linux/tracepoint.h>

#include "zdpu_client.h"
#include "zdpu_core.h"
#include "zdpu_job.h"

/* clang-format off */

/* The context and sequence number are the job's fence, as in the dma_fence events. */
TRACE_EVENT(zdpu_job_submit,
	    TP_PROTO(const struct zdpu_job *job),
	    TP_ARGS(job),
	    TP_STRUCT__entry(__field(u64, job)
			     __field(u64, client)
			     __field(u64, context)
			     __field(u64, seqno)),
	    TP_fast_assign(__entry->job = job->id;
			   __entry->client = job->fence->client->id;
			   __entry->context = job->fence->base.context;
			   __entry->seqno = job->fence->base.seqno;),
	    TP_printk("job=%llu client=%llu context=%llu seqno=%llu",
		      __entry->job, __entry->client, __entry->context, __entry->seqno));

TRACE_EVENT(zdpu_job_start,
	    TP_PROTO(const struct zdpu_job *job),
	    TP_ARGS(job),
	    TP_STRUCT__entry(__field(u64, job)
			     __field(unsigned int, core)),
	    TP_fast_assign(__entry->job = job->id;
			   __entry->core = job->fence->core;),
	    TP_printk("job=%llu core=%u", __entry->job, __entry->core));

TRACE_EVENT(zdpu_job_finish,
	    TP_PROTO(const struct zdpu_job *job, int error),
	    TP_ARGS(job, error),
	    TP_STRUCT__entry(__field(u64, job)
			     __field(u64, cycles)
			     __field(int, error)),
	    TP_fast_assign(__entry->job = job->id;
			   __entry->cycles = job->fence->counters.cycles;
			   __entry->error = error;),
	    TP_printk("job=%llu cycles=%llu error=%d",
		      __entry->job, __entry->cycles, __entry->error));

DECLARE_EVENT_CLASS(zdpu_core_class,
		    TP_PROTO(const struct zdpu_core *core),
		    TP_ARGS(core),
		    TP_STRUCT__entry(__field(unsigned int, core)
				     __array(char, state, 8)),
		    TP_fast_assign(__entry->core = core->index;
				   strscpy(__entry->state, zdpu_core_state_name(core),
					   sizeof(__entry->state));),
		    TP_printk("core=%u state=%s", __entry->core, __entry->state));

DEFINE_EVENT(zdpu_core_class, zdpu_core_state,
	     TP_PROTO(const struct zdpu_core *core),
	     TP_ARGS(core));

DEFINE_EVENT(zdpu_core_class, zdpu_core_reset,
	     TP_PROTO(const struct zdpu_core *core),
	     TP_ARGS(core));

/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE zdpu_trace
#include <trace/define_trace.h>
