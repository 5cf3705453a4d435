// SPDX-License-Identifier: MIT
/* Cases that chance seldom finds: at the instructions' limits, and one for each rare rewrite. */
#include <stdio.h>

#include "cases.h"
#include "ir/text.h"
#include "isa/target.h"

#define SHUFFLE_12 "const %i: int64[12] = [0,6,1,7,2,8,3,9,4,10,5,11]\n"

/* The shape of %x, and the nodes that make %y of it. */
static const char *const corners[][2] = {
	/* Filters that just fit some targets, and just do not fit others */
	{ "1,3,3,1816",
	  "const %w: fix8@13[9,3,3,1816] = random(1)\n%y = conv(%x, %w) pad_before=[1,1]" },
	{ "1,3,3,1817", "const %w: fix8@13[9,3,3,1817] = random(1)\n%y = conv(%x, %w) act=leaky" },
	{ "1,17,18,64",
	  "const %w: fix8@13[3,16,16,64] = random(1)\n%y = conv(%x, %w) pad_before=[15,15]" },
	{ "1,3,5,4099",
	  "const %w: fix8@12[5,1,2,4099] = random(1)\n%y = conv(%x, %w) pad_before=[0,1]" },
	{ "1,16384", "const %w: fix8@13[17,16384] = random(1)\n%y = dense(%x, %w)" },
	{ "3,16381", "const %w: fix8@13[4,16381] = random(1)\n%y = dense(%x, %w) act=relu6" },
	{ "1,20,21,50", "const %w: fix8@13[6,20,21,50] = random(1)\n%y = conv(%x, %w)" },
	{ "1,48,48,3",
	  "const %w: fix8@11[24,16,16,3] = random(1)\n%y = conv(%x, %w) stride=[16,16]" },
	{ "1,1,900,2",
	  "const %w: fix8@11[4,1,301,2] = random(1)\n%y = conv(%x, %w) pad_before=[0,300]" },
	{ "1,50,50,3", "const %w: fix8@12[3,46,45,1] = random(1)\n%y = conv(%x, %w) groups=3" },
	{ "1,2,300,9", "const %w: fix8@10[9,1,256,1] = random(1)\n%y = conv(%x, %w) groups=9" },
	{ "1,33,33,20", "const %w: fix8@10[20,3,3,20] = random(1)\n"
			"%y = conv(%x, %w) dilation=[24,36] pad_before=[24,36] pad_after=[24,36]" },
	{ "2,3,4,4200",
	  "const %w: fix8@13[3,4,4,4200] = random(1)\n%y = conv_transpose(%x, %w) stride=[2,2]" },
	{ "1,9,7,6", "const %w: fix8@8[3,2,2,6] = random(1)\nconst %b: fix8@5[3] = random(2)\n"
		     "%y = conv_transpose(%x, %w, %b) stride=[2,2]" },

	/* Large pools */
	{ "1,130,270,3", "%y = max_pool(%x) kernel=[120,256] stride=[5,7] pad_before=[20,3]" },
	{ "1,40,300,9", "%y: fix8@7 = avg_pool(%x) kernel=[32,256] stride=[8,40]" },
	{ "1,1,257,20", "%y: fix8@7 = reduce_mean(%x) axes=[2]" },
	{ "2,131,149,5", "%y = reduce_max(%x) axes=[1,2]" },
	{ "2,131,149,5", "%y: fix8@9 = reduce_mean(%x) axes=[1,2]" },
	{ "1,3,4,4099", "%y = reduce_max(%x) axes=[3]" },
	{ "1,3,4,1500", "%y: fix8@8 = reduce_mean(%x) axes=[3]" },
	{ "1,4,4,9", "%y: fix8@13 = max_pool(%x) kernel=[2,2]" },
	{ "5,128", "%y = arg_max(%x) axis=1 keep_dims=true dtype=int8" },
	{ "1,4,4,9", "%y: fix8@0 = arg_max(%x) axis=3 dtype=fix8" },

	/* Positions far apart, and constants at the ends of their range */
	{ "1,4,4,9",
	  "%z: fix8@-2 = convert(%x) dtype=fix8\n%y: fix8@7 = hard_sigmoid(%z) alpha=0.16666667 beta=0.5" },
	{ "1,4,4,9", "%y: fix8@6 = hard_sigmoid(%x) alpha=0.2 beta=0.5" },
	{ "1,4,4,9", "%y: fix8@-8 = mul(%x, %x)" },
	{ "1,4,4,9", "%g = reduce_max(%x) axes=[1,2] keep_dims=true\n%y: fix8@10 = mul(%g, %x)" },
	{ "1,4,4,2", "const %c: fix8@4[2] = [-128,127]\n%y: fix8@3 = sub(%x, %c)" },
	{ "1,4,4,9", "const %c: fix8@0[9] = random(1, -3, 3)\n%y = add(%x, %c)" },
	{ "1,4,4,9", "const %c: fix8@0[9] = random(1, -3, 3)\n%y: fix8@1 = add(%x, %c)" },
	{ "1,4,4,9", "const %c: fix8@5[] = [-77]\n%y: fix8@5 = min(%c, %x)" },

	/* Movement */
	{ "1,9,9,12", SHUFFLE_12
	  "const %w: fix8@8[12,1,1,6] = random(1)\n%s = gather(%x, %i) axis=3\n"
	  "%a = slice(%s) shape=[1,9,9,6]\n%b = slice(%s) shape=[1,9,9,6] begin=[0,0,0,6]\n"
	  "%c = conv(%b, %w)\n%y = concat(%a, %c) axis=3" },
	{ "1,9,9,12", "const %i: int64[6] = [5,5,0,9,2,7]\nconst %w: fix8@8[4,1,1,6] = random(1)\n"
		      "%s = gather(%x, %i) axis=3\n%y = conv(%s, %w)" },
	{ "1,2,3,3001", "%y = slice(%x) shape=[1,2,3,1000] step=[1,1,1,3]" },
	{ "2,3,7,5", "%a = relu(%x)\n%t = transpose(%a) perm=[0,2,1,3]\n%y = neg(%t)" },
	{ "1,40,40,5", "%y = pad(%x) before=[0,0,0,3] after=[0,0,0,40] value=1.5" },
	{ "2,3,4,5", "%n = neg(%x)\n%y: fix8@3 = interleave(%x, %n) stride=[2,1]" },
	{ "1,1,1,20",
	  "%y = resize(%x) shape=[1,33,33,20] filter=linear coordinates=align_corners" },
	{ "1,9,1,20", "%y = resize(%x) shape=[1,18,3,20] filter=linear coordinates=half_pixel" },
	{ "2,1,9,20", "%y = resize(%x) shape=[2,40,36,20] filter=linear coordinates=half_pixel" },
	{ "1,5,6,3",
	  "%y: fix8@5 = resize(%x) shape=[1,40,48,3] filter=linear coordinates=half_pixel" },
	{ "1,3,4,3", "%y = resize(%x) shape=[1,96,128,3] filter=linear coordinates=half_pixel" },
	{ "2,20,24,70",
	  "%y = resize(%x) shape=[2,40,48,70] filter=linear coordinates=align_corners" },
	{ "1,20,24,5", "%y: fix8@12 = resize(%x) shape=[1,7,37,5] filter=linear" },
	{ "1,32,32,3", "%y = resize(%x) shape=[1,4,4,3] filter=linear coordinates=half_pixel" },
};

bool test_case_corner(struct test_case *c, size_t index)
{
	/* The smallest target, one whose lines are no power of two, and the largest */
	static const unsigned int targets[] = { 0, 3, 7 };
	size_t corner = index / ARRAY_SIZE(targets);
	struct zdpu_error err;
	char text[512];

	if (corner >= ARRAY_SIZE(corners))
		return false;
	snprintf(text, sizeof(text), "input %%x: fix8@4[%s]\n%s\noutput %%y\n", corners[corner][0],
		 corners[corner][1]);
	*c = (struct test_case){ index, zdpu_graph_from_text(text, &err), .kind = "corner",
				 .must_land = true };
	assert_made(c->graph, &err);
	c->machine.target = zdpu_target_standard(targets[index % ARRAY_SIZE(targets)]);
	return true;
}
