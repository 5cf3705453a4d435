// SPDX-License-Identifier: MIT
/* ONNX's matrix products. */
#include <ctype.h>
#include <string.h>

#include "formats/onnx/reader.h"

/* An operand of Einsum, with a label for each axis. Those under an ellipsis are 1, 2, ... */
struct term {
	struct zdpu_tensor *tensor;
	char labels[ZDPU_MAX_RANK + 1];
};

static struct zdpu_tensor *matmul(struct onnx_node *n)
{
	return onnx_emit(n, ZDPU_OP_MATMUL, NULL, 2, n->in);
}

static struct zdpu_tensor *scaled(const struct onnx_node *n, struct zdpu_tensor *x,
				  const char *name)
{
	float factor = onnx_float(n, name, 1);

	return factor == 1 ? x : onnx_with_scalar(n, ZDPU_OP_MUL, x, factor);
}

static bool is_bias(struct zdpu_tensor *c, int64_t columns)
{
	return c && zdpu_weights_of(c) && c->shape.rank &&
	       c->shape.dim[c->shape.rank - 1] == columns && zdpu_tensor_elements(c) == columns;
}

static struct zdpu_tensor *gemm(struct onnx_node *n)
{
	struct zdpu_tensor *a = n->in[0], *b = n->in[1], *c = NULL, *y;
	bool has_rows = onnx_int(n, "transB", 0);
	int64_t columns = b->shape.dim[!has_rows];
	int rank = a->shape.rank;

	if (b->shape.rank != 2)
		return onnx_invalid(n, "input 1 has shape %s, but must be a matrix",
				    zdpu_shape_text(&b->shape).text);
	if (onnx_int(n, "transA", 0) && rank > 1)
		a = onnx_move_axis(n, a, rank - 1, rank - 2);
	if (n->in[2] && onnx_float(n, "beta", 1))
		c = scaled(n, n->in[2], "beta");
	if (zdpu_weights_of(b) && b->dtype == ZDPU_FLOAT32 && zdpu_tensor_elements(b)) {
		b = scaled(n, onnx_move_axis(n, b, !has_rows, 0), "alpha");
		if (is_bias(c, columns))
			return ONNX_EMIT(n, ZDPU_OP_DENSE, NULL, a, b,
					 onnx_reshape(n, c, ZDPU_SHAPE(columns)));
		y = ONNX_EMIT(n, ZDPU_OP_DENSE, NULL, a, b);
	} else {
		y = ONNX_EMIT(n, ZDPU_OP_MATMUL, NULL, a, onnx_move_axis(n, b, has_rows, 0));
		y = scaled(n, y, "alpha");
	}
	return c ? ONNX_EMIT(n, ZDPU_OP_ADD, NULL, y, c) : y;
}

static bool append_label(char *labels, char label)
{
	size_t length = strlen(labels);

	if (length == ZDPU_MAX_RANK || strchr(labels, label))
		return false;
	labels[length] = label;
	labels[length + 1] = '\0';
	return true;
}

static int count_letters(const char *text)
{
	int count = 0;

	for (; *text && !strchr(",-", *text); text++)
		count += !!isalpha((unsigned char)*text);
	return count;
}

/* Reads one term, whose ellipsis if any has @dots axes. Gives what follows, or NULL. */
static const char *parse_term(const char *text, int dots, char *labels)
{
	for (*labels = '\0'; *text && !strchr(",-", *text); text++) {
		if (!strncmp(text, "...", 3)) {
			for (int i = dots; i > 0; i--)
				if (!append_label(labels, (char)i))
					return NULL;
			text += 2;
		} else if (*text != ' ' &&
			   (!isalpha((unsigned char)*text) || !append_label(labels, *text))) {
			return NULL;
		}
	}
	return text;
}

static int count_uses(const struct term *terms, int count, char label)
{
	int uses = 0;

	for (int i = 0; i < count; i++)
		uses += !!strchr(terms[i].labels, label);
	return uses;
}

/* Fills in the labels of the @count operands, and after them those of the result. */
static bool parse_equation(const char *text, struct term *terms, int count)
{
	char *result = terms[count].labels;
	int dots = 0;

	for (int i = 0; i < count; i++) {
		int rank = terms[i].tensor->shape.rank, own = rank - count_letters(text);

		text = parse_term(text, own, terms[i].labels);
		if (!text || strlen(terms[i].labels) != rank || (i + 1 < count && *text++ != ','))
			return false;
		dots = (int)zdpu_max(dots, own);
	}
	if (*text) {
		text = strncmp(text, "->", 2) ? NULL : parse_term(text + 2, dots, result);
		for (const char *label = result; *label; label++)
			if (!count_uses(terms, count, *label))
				return false;
		return text && !*text;
	}
	parse_term("...", dots, result);
	for (int label = 'A'; label <= 'z'; label++)
		if (count_uses(terms, count, label) == 1 && !append_label(result, label))
			return false;
	return true;
}

static int axis_of(const struct term *term, char label)
{
	return (int)(strchr(term->labels, label) - term->labels);
}

/* Sums over every axis whose label none of the @count @others has. */
static void sum_unused(const struct onnx_node *n, struct term *term, const struct term *others,
		       int count)
{
	struct term kept = { term->tensor };
	unsigned int axes = 0;

	for (int axis = 0; term->labels[axis]; axis++)
		if (count_uses(others, count, term->labels[axis]))
			append_label(kept.labels, term->labels[axis]);
		else
			axes |= 1U << axis;
	if (axes)
		kept.tensor =
			ONNX_EMIT(n, ZDPU_OP_REDUCE_SUM, ZDPU_ATTRS(.axes = axes), kept.tensor);
	*term = kept;
}

/* The operand as a stack of matrices, each of the groups of labels in turn. */
static struct zdpu_tensor *as_matrices(const struct onnx_node *n, const struct term *term,
				       const char *batch, const char *rows, const char *columns)
{
	const char *const groups[] = { batch, rows, columns };
	struct zdpu_shape shape = { .rank = (int)strlen(batch) + 2 };
	int perm[ZDPU_MAX_RANK], count = 0;

	onnx_axis(n, 0, shape.rank);
	if (onnx_failed(n))
		return NULL;
	shape.dim[shape.rank - 2] = shape.dim[shape.rank - 1] = 1;
	for (int group = 0; group < 3; group++) {
		for (const char *label = groups[group]; *label; label++, count++) {
			perm[count] = axis_of(term, *label);
			if (group)
				shape.dim[shape.rank - 3 + group] *=
					term->tensor->shape.dim[perm[count]];
			else
				shape.dim[count] = term->tensor->shape.dim[perm[count]];
		}
	}
	return onnx_reshape(n, onnx_transpose(n, term->tensor, perm), shape);
}

static void append_axes(const struct onnx_node *n, struct term *product, struct zdpu_shape *shape,
			const struct term *from, const char *labels)
{
	for (; *labels && !onnx_failed(n); labels++) {
		if (append_label(product->labels, *labels))
			shape->dim[shape->rank++] = from->tensor->shape.dim[axis_of(from, *labels)];
		else
			onnx_set_error(n, -E2BIG, "a product has more than %d axes", ZDPU_MAX_RANK);
	}
}

/* Multiplies @a and @b, and sums over what they share and none of the @count @later terms has. */
static struct term contract(const struct onnx_node *n, const struct term *a, const struct term *b,
			    const struct term *later, int count)
{
	struct term product = { 0 }, rows = { 0 }, inner = { 0 }, columns = { 0 };
	struct zdpu_tensor *left, *right;
	struct zdpu_shape shape;

	for (const char *label = a->labels; *label; label++) {
		if (!strchr(b->labels, *label))
			append_label(rows.labels, *label);
		else
			append_label(count_uses(later, count, *label) ? product.labels :
									inner.labels,
				     *label);
	}
	for (const char *label = b->labels; *label; label++)
		if (!strchr(a->labels, *label))
			append_label(columns.labels, *label);
	left = as_matrices(n, a, product.labels, rows.labels, inner.labels);
	right = as_matrices(n, b, product.labels, inner.labels, columns.labels);
	product.tensor = ONNX_EMIT(n, ZDPU_OP_MATMUL, NULL, left, right);
	if (!product.tensor)
		return product;
	shape = product.tensor->shape;
	shape.rank -= 2;
	append_axes(n, &product, &shape, a, rows.labels);
	append_axes(n, &product, &shape, b, columns.labels);
	product.tensor = onnx_reshape(n, product.tensor, shape);
	return product;
}

static struct zdpu_tensor *einsum(struct onnx_node *n)
{
	const Zdpu__Onnx__Attribute *attr = onnx_attr(n, "equation");
	struct term terms[ONNX_MAX_OPERANDS + 1] = { 0 }, *last;
	int count = n->input_count, perm[ZDPU_MAX_RANK];
	char equation[128] = "";

	if (!attr || !attr->s.len || attr->s.len >= sizeof(equation) || count > ONNX_MAX_OPERANDS)
		return onnx_unsupported(n, "the equation is missing or too long");
	memcpy(equation, attr->s.data, attr->s.len);
	for (int i = 0; i < count; i++)
		terms[i].tensor = n->in[i];
	if (!parse_equation(equation, terms, count))
		return onnx_unsupported(
			n, "equation '%s' takes a diagonal, or does not fit its inputs", equation);
	for (int i = 0; i + 1 < count; i++)
		terms[i + 1] = contract(n, &terms[i], &terms[i + 1], &terms[i + 2], count - i - 1);
	last = &terms[count - 1];
	sum_unused(n, last, &terms[count], 1);
	for (int axis = 0; !onnx_failed(n) && terms[count].labels[axis]; axis++)
		perm[axis] = axis_of(last, terms[count].labels[axis]);
	return onnx_transpose(n, last->tensor, perm);
}

const struct onnx_op onnx_matrix_ops[] = {
	{ "MatMul", 2, matmul },
	{ "Gemm", 2, gemm },
	{ "Einsum", 1, einsum, .flags = ONNX_VARIADIC },
	{ "Attention", 3, onnx_attention },
	{ NULL },
};
