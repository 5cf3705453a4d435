/* SPDX-License-Identifier: MIT */
/*
 * The graph as the machine sees it: layers that are each one kind of instruction, joined by feature
 * maps. Views have become addresses in DDR, and positions have become shifts.
 */
#ifndef ZDPU_CODEGEN_MACHINE_GRAPH_H
#define ZDPU_CODEGEN_MACHINE_GRAPH_H

#include "codegen/codegen.h"
#include "codegen/machine/trim.h"

enum zdpu_store_kind {
	ZDPU_STORE_CONSTANT,
	ZDPU_STORE_WORKSPACE,
	ZDPU_STORE_INPUT,
	ZDPU_STORE_OUTPUT,
};

/* A range of DDR. It gets its address once the steps that use it are known. */
struct zdpu_store {
	enum zdpu_store_kind kind;
	int64_t size;
	struct zdpu_blob *data; /* a reference to the bytes of a constant */
	int users;
	bool verbatim;		/* they are the graph's own */
	int headroom, tailroom; /* bytes beside it that an augmented LOAD covers, but masks */

	int region;
	int64_t offset;
	size_t first_use, last_use; /* steps, counted from 1; 0 if it is never used */
};

/* The most bytes from one pixel of a LOAD or SAVE to the next. */
#define ZDPU_MAX_DDR_JUMP 65536

/* An image in a store. The channels of a pixel are adjacent. */
struct zdpu_view {
	struct zdpu_store *store;
	int64_t offset, row_stride, pixel_stride;
	int row_copies; /* the rows after each stored one that are read from it too */
};

struct zdpu_map {
	int height, width, channels;
	int groups;		     /* bank lines in a pixel */
	struct zdpu_layer *producer; /* NULL if it can only be loaded */
	int last_reader;	     /* the last layer with it as an input, or -1 */

	/* Where it is loaded from. With @spill, only segments that need that save it there. */
	struct zdpu_view home;
	bool spill;
	ZDPU_VEC(struct zdpu_view) destinations; /* where it is always saved */
	bool argmax;				 /* as the index of each pixel's largest channel */

	/*
	 * With channel augmentation (isa.md 11.4) pixels overlap, and whatever lies outside the
	 * @row_bytes that follow the first @lead bytes of a row is masked.
	 */
	int lead, row_bytes;
};

/*
 * The weights of a CONV. Output channel o lies at (o % CP) * bank_stride + (o / CP) * group_stride,
 * and fills @lines whole bank lines.
 */
struct zdpu_filters {
	int lines;
	int64_t bank_stride, group_stride;
};

/*
 * A CONV has more than one input if it reads the pieces of a concat as a stack: see views.h. Their
 * number becomes its stride_h.
 */
#define ZDPU_MAX_LAYER_INPUTS ZDPU_PROVEN_STRIDE

struct zdpu_layer {
	int index;
	int source;	  /* the node's layer */
	const char *name; /* the node's, for dumps */
	enum zdpu_opcode opcode;
	int input_count;
	struct zdpu_map *inputs[ZDPU_MAX_LAYER_INPUTS], *output;
	struct zdpu_window window;
	int after; /* the last layer whose results reach this one through DDR alone, or -1 */

	/* The ALU's weights are an image with a pixel for each tap. */
	struct zdpu_view weights;
	struct zdpu_filters filters;
	const struct zdpu_trim *trim; /* NULL if every group of filters has the whole window */
	struct zdpu_store *bias;      /* zeroes if the node has none */
	/* Of an ALU that unrolls rows: for each group of results, the group that it reads. */
	const int *sources;
	bool shareable; /* a depthwise layer that the conv engine could do as well */

	/* Instruction fields. @mode is exec_mode or elew_type; an ELEW's shift_write is @shift_cut.
	 */
	int mode, act_type, shift_cut, shift_bias, shift_read[2];
	int multi_factor, shift_prelu_p, shift_prelu_n;
};

#define ZDPU_CONSTANT_BUCKETS 256

struct zdpu_machine_graph {
	const struct zdpu_target *target;
	const struct zdpu_codegen_options *options;
	bool splits_pixels; /* whether a trimmed window may end inside a pixel */
	bool stacks;	    /* whether concats may be read as stacks */
	bool unrolls;	    /* whether the ALU is to take the convolutions that unroll rows */
	bool adds_on_conv;  /* whether that engine is to do the adds that it can */
	ZDPU_VEC(struct zdpu_layer *) layers; /* in running order */
	ZDPU_VEC(struct zdpu_map *) maps;
	ZDPU_VEC(struct zdpu_store *) stores; /* the graph's inputs, its outputs, then the rest */
	ZDPU_VEC(struct zdpu_store *) constants[ZDPU_CONSTANT_BUCKETS]; /* by checksum */
	int64_t repeats; /* an input or output has its size that many times */
	struct zdpu_arena arena;
};

static inline bool zdpu_optimises(const struct zdpu_codegen_options *options,
				  enum zdpu_optimisation optimisation)
{
	return !(options->disabled & optimisation);
}

static inline enum zdpu_engine zdpu_layer_engine(const struct zdpu_layer *layer)
{
	return zdpu_opcode_engine(layer->opcode);
}

/* The pieces in the stack that @layer reads, which is 1 for a plain input. */
static inline int zdpu_layer_pieces(const struct zdpu_layer *layer)
{
	return layer->opcode == ZDPU_INSN_CONV ? layer->input_count : 1;
}

/* Whether a group of the results of @layer can depend on other groups of its input. */
static inline bool zdpu_mixes_groups(const struct zdpu_layer *layer)
{
	return layer->opcode == ZDPU_INSN_CONV || layer->sources;
}

/* The first group of its input that @layer reads for @group of its results. */
static inline int zdpu_source_group(const struct zdpu_layer *layer, int group)
{
	if (layer->sources)
		return layer->sources[group];
	return layer->opcode == ZDPU_INSN_CONV ? 0 : group;
}

static inline bool zdpu_is_dilated(const struct zdpu_window *window)
{
	return window->dilation[0] > 1 || window->dilation[1] > 1;
}

/* The rows or columns from the first tap to the last. */
static inline int zdpu_window_extent(const struct zdpu_window *window, int axis)
{
	return (window->kernel[axis] - 1) * window->dilation[axis] + 1;
}

static inline int zdpu_layer_taps(const struct zdpu_layer *layer)
{
	return layer->window.kernel[0] * layer->window.kernel[1];
}

/* The base addresses that a window may use. No CONV of AMD's is known to reach the fourth. */
static inline int zdpu_window_bases(enum zdpu_opcode opcode)
{
	return opcode == ZDPU_INSN_CONV ? 3 : 4;
}

static inline int zdpu_layer_stride_w(const struct zdpu_layer *layer)
{
	return layer->trim ? layer->trim->stride : layer->window.stride[1];
}

/* The taps of a depthwise layer as a CONV, which has zero weights between dilated columns. */
static inline int zdpu_diagonal_taps(const struct zdpu_layer *layer)
{
	return layer->window.kernel[0] * zdpu_window_extent(&layer->window, 1);
}

/* graph.c. @mg must be zeroed but for its first six members. */
int zdpu_machine_graph_build(struct zdpu_machine_graph *mg, const struct zdpu_graph *graph,
			     struct zdpu_error *err);
void zdpu_machine_graph_fini(struct zdpu_machine_graph *mg);
struct zdpu_store *zdpu_machine_graph_store(struct zdpu_machine_graph *mg,
					    enum zdpu_store_kind kind, int64_t size,
					    struct zdpu_error *err);
struct zdpu_map *zdpu_machine_graph_map(struct zdpu_machine_graph *mg, int height, int width,
					int channels, struct zdpu_error *err);
/*
 * Whether a CONV whose input is loaded, and which has @results in a row, takes fewer steps if the
 * LOADs gather its kernel rows.
 */
bool zdpu_can_augment(const struct zdpu_target *target, const struct zdpu_codegen_options *options,
		      const struct zdpu_window *window, int64_t channels, int64_t results);

/* fields.c: the opcode, window and instruction fields that do the work of @node. */
int zdpu_layer_describe(struct zdpu_layer *layer, const struct zdpu_node *node,
			const struct zdpu_target *target, struct zdpu_error *err);
/* Whether a CONV can do this node, as fast as an ELEW would, on a stack of its two inputs. */
bool zdpu_conv_can_add(const struct zdpu_target *target, const struct zdpu_node *node);
/* Whether @node multiplies by a vector, which the ALU then takes as its weights. */
bool zdpu_node_is_gate(const struct zdpu_node *node);

/* constants.c. Equal bytes share one store. */
struct zdpu_store *zdpu_machine_graph_constant(struct zdpu_machine_graph *mg,
					       struct zdpu_blob *data, bool verbatim,
					       struct zdpu_error *err);
/* Lays out the weights and bias of @node for the final window and input of @layer. */
int zdpu_layer_pack(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		    const struct zdpu_node *node, struct zdpu_error *err);
/*
 * Gives the CONV of @node to the ALU and packs its weights, if it only lays rows side by side: see
 * layout/reform_unroll.c. Returns whether it did, or an error.
 */
int zdpu_layer_unroll(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
		      const struct zdpu_node *node, struct zdpu_error *err);
/* Turns the ELEW of an add for which zdpu_conv_can_add() holds into that CONV. */
int zdpu_layer_add_on_conv(struct zdpu_machine_graph *mg, struct zdpu_layer *layer,
			   const struct zdpu_node *node, struct zdpu_error *err);

#endif
