/* SPDX-License-Identifier: MIT */
/*
 * What the simplifying passes share. A pass is a list of rules, and a rule looks at one node and
 * those before it. If it matches, it builds what takes the place of the node's result and returns
 * that. Otherwise it builds nothing and returns NULL, as it also does with the error set.
 */
#ifndef ZDPU_SIMPLIFY_RULES_H
#define ZDPU_SIMPLIFY_RULES_H

#include "cpu/element.h"
#include "cpu/fold.h"
#include "simplify/simplify.h"

/* Where a tensor is on its way to, through operators that do not care about layout. */
enum destination {
	TO_NO_IMAGE,
	TO_IMAGE_TRANSPOSED, /* so its channels come first */
	TO_IMAGE_AS_IT_IS,
};

struct simplifier {
	struct zdpu_graph *graph;
	const struct zdpu_simplify_options *options;
	struct zdpu_error *err;
	bool changed;
	size_t budget; /* of rewrites */

	/* For the rule at hand. It builds before its node, under that node's name and sources. */
	struct zdpu_builder b;
	bool absorbs; /* what it builds also stands for the nodes that it makes dead; the default */

	/* Constants with a lower id have been merged, so their uses show whether they are shared.
	 */
	size_t merged_ids;
	bool layout_is_final;

	ZDPU_VEC(uint32_t) hashes;		 /* of constants by id; 0 if not yet known */
	ZDPU_VEC(enum destination) destinations; /* by tensor id */
	ZDPU_VEC(struct zdpu_tensor *) unused;	 /* perhaps, since the last rewrite */
};

typedef struct zdpu_tensor *simplify_rule_fn(struct simplifier *s, struct zdpu_node *node);

/* rewrite.c */

/* Tries @rules, which end in NULL, on each node in order, and again on whatever they build. */
int simplify_sweep(struct simplifier *s, simplify_rule_fn *const rules[]);
/* As zdpu_node_absorb(), but in bounded time however long a chain has been fused. */
int simplify_absorb(struct simplifier *s, struct zdpu_node *node, const struct zdpu_node *absorbed);

bool simplify_keeps(const struct simplifier *s, const struct zdpu_node *node);
/* The node that makes @x, if it is an @op that may be rewritten and has no fused activation. */
struct zdpu_node *simplify_made_by(const struct simplifier *s, const struct zdpu_tensor *x,
				   enum zdpu_op op);
/* Whether @node is an @op that may be rewritten, and moves values without rescaling them. */
bool simplify_moves(const struct simplifier *s, const struct zdpu_node *node, enum zdpu_op op);
/* The node that makes @x, if it may be rewritten and nothing else reads @x. */
struct zdpu_node *simplify_private_producer(const struct simplifier *s,
					    const struct zdpu_tensor *x);
/* Whether @x is a float constant with one value throughout. */
bool simplify_is_scalar(const struct zdpu_tensor *x, float *value);
/* The other operand of a commutative @node with such a constant that does not widen it, or NULL. */
struct zdpu_tensor *simplify_split_scalar(const struct zdpu_node *node, float *value);
/* As far as the node that makes @x shows. */
bool simplify_is_never_negative(const struct zdpu_tensor *x);
/* Whether a copy of these weights with other values would replace them, and not be one more. */
bool simplify_owns_weights(const struct simplifier *s, struct zdpu_tensor *weights);

/* Builds the operator of @like, with its name and the position of its result. */
struct zdpu_tensor *simplify_rebuild(struct simplifier *s, const struct zdpu_node *like,
				     const struct zdpu_attrs *attrs, int count,
				     struct zdpu_tensor *const *inputs);
/* The same with the other inputs of @like, which has at most three. */
struct zdpu_tensor *simplify_rebuild_on(struct simplifier *s, const struct zdpu_node *like,
					const struct zdpu_attrs *attrs, struct zdpu_tensor *x);

/* merge.c */

/* Makes one of equal constants, and one of nodes that compute the same. */
int simplify_merge(struct simplifier *s);

/* algebra.c */

simplify_rule_fn simplify_drop_identity, simplify_drop_empty_parts, simplify_move_weights,
	simplify_compose_pair, simplify_gather_to_slice, simplify_canonicalise,
	simplify_matmul_to_dense, simplify_unwrap_dense, simplify_drop_fake_quant;

/* layout.c */

int simplify_find_destinations(struct simplifier *s);
enum destination simplify_destination(const struct simplifier *s, const struct zdpu_tensor *x);
/* Of several destinations, the later in the enumeration counts. */
int simplify_set_destination(struct simplifier *s, const struct zdpu_tensor *x,
			     enum destination to);
/* Whether @node only gives a 1-D signal its height of 1. */
bool simplify_enters_image(const struct zdpu_node *node);
simplify_rule_fn simplify_sink_view, simplify_sink_reshape, simplify_finish_layout;

/* shuffle.c */

simplify_rule_fn simplify_reshape_before_transpose, simplify_join_transposes, simplify_find_shuffle,
	simplify_find_dilation, simplify_find_space_to_depth;

/* permute.c */

simplify_rule_fn simplify_permute_dense_input, simplify_permute_dense_output,
	simplify_permute_filters;

/* stack.c */

simplify_rule_fn simplify_unstack_sum, simplify_slice_concat, simplify_join_slices;

/* idioms.c */

simplify_rule_fn simplify_find_gated, simplify_find_hard_sigmoid, simplify_find_leaky_relu,
	simplify_find_normalize;

/* fuse.c */

simplify_rule_fn simplify_fuse_scale_and_bias, simplify_fuse_average_factor,
	simplify_fuse_activation, simplify_fuse_pad, simplify_fuse_crop;

#endif
