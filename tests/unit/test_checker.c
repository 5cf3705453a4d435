// SPDX-License-Identifier: MIT
/* Each rule of the stream checker, provoked by a stream that is otherwise clean. */
#include "isa/check.h"
#include "isa/target.h"
#include "streams.h"
#include "support.h"

#define REGION_SIZE 4096
#define PLAIN_B4096 0x0101000002010407 /* without any feature */

/* The pieces of a clean stream: LOAD, then a CONV, ALU or ELEW from bank 0 to 8, then SAVE. */
#define LOAD_FOR(engine, fields) "LOAD send=" engine " " fields ";"
#define SAVE_AFTER(engine, fields) "SAVE bank_id=8 reg_id=3 wait=" engine " " fields ";"
#define OPERATION(name, fields) name " bank_id_out=8 wait=load send=save " fields ";"
#define CONV_LAYER(init, fields) "CONVINIT shift_cut=4 " init ";" OPERATION("CONV", fields)

#define WITH_LOAD(fields) LOAD_FOR("conv", fields) CONV_LAYER("", "") SAVE_AFTER("conv", "") "END"
#define WITH_SAVE(fields) LOAD_FOR("conv", "") CONV_LAYER("", "") SAVE_AFTER("conv", fields) "END"
#define WITH_CONV(init, fields) \
	LOAD_FOR("conv", "") CONV_LAYER(init, fields) SAVE_AFTER("conv", "") "END"
#define WITH_MISC(text) LOAD_FOR("misc", "") text SAVE_AFTER("misc", "") "END"
#define WITH_ALU(init, fields) WITH_MISC("ALUINIT " init ";" OPERATION("ALU", fields))
#define WITH_ELEW(init, fields) \
	WITH_MISC("ELEWINIT jump_read=1 " init ";" OPERATION("ELEW", fields))

static int check_code(uint64_t fingerprint, const struct zdpu_buffer *code,
		      struct zdpu_check_report *report, struct zdpu_error *err)
{
	size_t sizes[ZDPU_REGIONS];
	struct zdpu_target target;

	for (int i = 0; i < ZDPU_REGIONS; i++)
		sizes[i] = REGION_SIZE;
	assert_ok(zdpu_target_init(&target, fingerprint ?: ZDPU_FINGERPRINT_B4096, err), err);
	return zdpu_check_stream(&target, code->data, code->size, sizes, report, err);
}

static int check_text(uint64_t fingerprint, const char *text, struct zdpu_check_report *report,
		      struct zdpu_error *err)
{
	struct zdpu_buffer code = { 0 };
	int ret;

	assemble(&code, text);
	ret = check_code(fingerprint, &code, report, err);
	zdpu_buffer_fini(&code);
	return ret;
}

static const struct violation {
	enum zdpu_rule rule;
	size_t instruction;
	const char *message, *text;
	uint64_t fingerprint; /* B4096 if 0 */
} violations[] = {
	{ ZDPU_RULE_E2, 0, "own engine's bit", WITH_LOAD("pair=first") },
	{ ZDPU_RULE_E2, 2, "own engine's bit", WITH_CONV("", "pair=second") },
	{ ZDPU_RULE_E2, 1, "carries a token", WITH_CONV("wait=load", "") },
	{ ZDPU_RULE_E2, 0, "carries a token", "END send=load" },

	{ ZDPU_RULE_E3, 0, "hp_id is 1", "SAVE hp_id=1; END" },
	{ ZDPU_RULE_E3, 0, "lone or first", "SAVE pair=second; END" },
	{ ZDPU_RULE_E3, 0, "sends a token", "SAVE pair=first send=load; END" },
	{ ZDPU_RULE_E3, 1, "second half", "SAVE pair=first; END" },
	{ ZDPU_RULE_E3, 1, "second SAVE", "SAVE pair=first; SAVE bank_id=1 hp_id=1; END" },
	{ ZDPU_RULE_E3, 1, "hp_id is 0", "SAVE pair=first; SAVE pair=second bank_id=1; END" },
	{ ZDPU_RULE_E3, 1, "neighbouring",
	  "SAVE pair=first bank_id=7; SAVE pair=second hp_id=1 bank_id=8; END" },
	{ ZDPU_RULE_E3, 1, "must agree",
	  "SAVE pair=first; SAVE pair=second hp_id=1 bank_id=1 channel=2; END" },

	{ ZDPU_RULE_E4, 0, "no END", "SAVE" },
	{ ZDPU_RULE_E4, 0, "after END", "END; END" },
	{ ZDPU_RULE_E4, 0, "stands before", "SAVE wait=load; LOAD send=save; END" },
	{ ZDPU_RULE_E4, 1, "never taken", "SAVE send=load; END" },
	{ ZDPU_RULE_E4, 1, "orders instruction 0 before END", "LOAD; END" },

	{ ZDPU_RULE_E5, 1, "after CONVINIT", "CONVINIT; CONVINIT; CONV; END" },
	{ ZDPU_RULE_E5, 1, "after ALUINIT", "ALUINIT; ELEWINIT; END" },
	{ ZDPU_RULE_E5, 1, "after ELEWINIT", "ELEWINIT; END" },
	{ ZDPU_RULE_E5, 4, "after ELEW", "ALUINIT; ALU bank_id_out=8; ELEWINIT; ELEW; ALU; END" },

	{ ZDPU_RULE_E6, 1, "neither an INIT", "LOAD; LOAD; END" },
	{ ZDPU_RULE_E6, 2, "it reads lines 0 to 0 of bank 8, where instruction 1 writes",
	  "CONVINIT; CONV bank_id_out=8; CONV bank_id_in=8 bank_id_out=9; END" },

	{ ZDPU_RULE_E7, 2, "overlaps its input", WITH_CONV("", "bank_id_in=8") },
	{ ZDPU_RULE_E7, 2, "overlaps its input", WITH_ALU("", "bank_id_in=8") },
	{ ZDPU_RULE_E7, 2, "overlaps its input",
	  WITH_ELEW("bank_id_in=8 bank_addr_in=1", "length=2") },
	{ ZDPU_RULE_E7, 2, "rows overwrite",
	  WITH_CONV("valid_pixel_parallel=2 stride_out=2", "length=2") },
	{ ZDPU_RULE_E7, 0, "pixels of size 2", WITH_LOAD("length=2 channel=17 jump_read=17") },
	{ ZDPU_RULE_E7, 3, "pixels of size 2", WITH_SAVE("length=2 channel=2") },
	{ ZDPU_RULE_E7, 2, "pixels of size 2", WITH_ALU("length=2 channel_group=2", "") },

	{ ZDPU_RULE_E8, 0, "address 2048", WITH_LOAD("bank_addr=2048") },
	{ ZDPU_RULE_E8, 2, "address 2048", WITH_CONV("", "bank_addr_weights=2048") },
	{ ZDPU_RULE_E8, 2, "address 2048", WITH_ELEW("bank_addr_in=2048", "") },
	{ ZDPU_RULE_E8, 3, "2049 lines laps", WITH_SAVE("length=3 jump_read=1024") },
	{ ZDPU_RULE_E8, 2, "2049 lines laps", WITH_CONV("jump_write=1024", "length=3") },

	{ ZDPU_RULE_E9, 2, "stride_out is 5", WITH_CONV("stride_out=5", "") },
	{ ZDPU_RULE_E9, 2, "stride_out is 3", WITH_CONV("stride_out=3", ""), 0x0101000256010407 },
	{ ZDPU_RULE_E9, 2, "stride_offset_out is 1", WITH_ALU("stride_offset_out=1", "") },
	{ ZDPU_RULE_E9, 2, "channel_offset is 16", WITH_CONV("", "channel_offset=16") },
	{ ZDPU_RULE_E9, 2, "weight lines is 2304", WITH_CONV("kernel_w=9", "channel_group=256") },

	{ ZDPU_RULE_E10, 0, "no channel augmentation", WITH_LOAD("length=2 channel=2"),
	  PLAIN_B4096 },
	{ ZDPU_RULE_E10, 0, "image bank", WITH_LOAD("bank_id=16 channel=2 pad_start=1") },
	{ ZDPU_RULE_E10, 0, "channel (33) <= 32", WITH_LOAD("length=2 channel=33 jump_write=3") },

	{ ZDPU_RULE_E11, 0, "4097 bytes of region 0", WITH_LOAD("ddr_addr=4095 channel=2") },
	{ ZDPU_RULE_E11, 0, "4097 bytes", WITH_LOAD("ddr_addr=4090 channel=9 pad_end=9") },
	{ ZDPU_RULE_E11, 3, "4097 bytes of region 3", WITH_SAVE("ddr_addr=4096") },

	{ ZDPU_RULE_DEADLOCK, 0, "for the conv engine", "SAVE wait=conv; END" },
	{ ZDPU_RULE_DEADLOCK, 0, "for the save engine",
	  "LOAD wait=save send=save; SAVE wait=load send=load; END" },

	{ ZDPU_RULE_RACE, 1, "reads lines 0 to 0 of bank 0, where instruction 0 writes",
	  "LOAD; SAVE reg_id=3; END" },
	{ ZDPU_RULE_RACE, 1, "writes lines 0 to 0 of bank 0, where instruction 0 reads",
	  "SAVE reg_id=3; LOAD; END" },
	{ ZDPU_RULE_RACE, 2, "writes lines 0 to 0 of bank 8, where instruction 0 writes",
	  "LOAD bank_id=8; CONVINIT; CONV bank_id_out=8; END" },
	{ ZDPU_RULE_RACE, 1, "reads bytes 4 to 4 of region 0",
	  "SAVE length=3 jump_write=2; LOAD bank_id=1 ddr_addr=4; END" },
	{ ZDPU_RULE_RACE, 2, "of bank 31", "LOAD bank_id=31; CONVINIT; CONV bank_id_out=8; END" },
	{ ZDPU_RULE_RACE, 2, "where instruction 1 writes",
	  "LOAD bank_id=1 send=save; LOAD; SAVE reg_id=3 wait=load; END" },

	/* isa.md section 9 */
	{ ZDPU_RULE_ILLEGAL, 0, "last bank", WITH_LOAD("bank_id=34") },
	{ ZDPU_RULE_ILLEGAL, 0, "mode_avg", WITH_LOAD("mode_avg=1") },
	{ ZDPU_RULE_ILLEGAL, 0, "pad_start", WITH_LOAD("channel=3 pad_start=3") },
	{ ZDPU_RULE_ILLEGAL, 0, "pad_end", WITH_LOAD("channel=3 pad_end=15 pad_idx=2") },
	{ ZDPU_RULE_ILLEGAL, 3, "image bank", WITH_SAVE("bank_id=16 const_en=1") },
	{ ZDPU_RULE_ILLEGAL, 3, "no argmax", WITH_SAVE("argmax=2"), PLAIN_B4096 },
	{ ZDPU_RULE_ILLEGAL, 0, "no CONVINIT", "CONV; END" },
	{ ZDPU_RULE_ILLEGAL, 0, "no ALUINIT", "ALU; END" },
	{ ZDPU_RULE_ILLEGAL, 2, "bank_id_in", WITH_CONV("", "bank_id_in=16") },
	{ ZDPU_RULE_ILLEGAL, 2, "bank_id_out", WITH_ELEW("", "bank_id_out=16") },
	{ ZDPU_RULE_ILLEGAL, 2, "stride_offset_in", WITH_CONV("stride_offset_in=1", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "shift_bias", WITH_ALU("exec_mode=3 shift_bias=21", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "act_type is not", WITH_CONV("act_type=2", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "no leaky ReLU", WITH_ALU("act_type=3", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "four base", WITH_ALU("kernel_h=33", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "channel_offset", WITH_CONV("", "channel_offset=17") },
	{ ZDPU_RULE_ILLEGAL, 2, "stride is above 8", WITH_CONV("stride_w=9", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "pixel parallelism",
	  WITH_CONV("valid_pixel_parallel=5", "bank_id_out=4"), 0x0101000056010200 },
	{ ZDPU_RULE_ILLEGAL, 2, "exec_mode is", WITH_ALU("exec_mode=9", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "ALU parallelism", WITH_ALU("", "valid_pixel_parallel=5") },
	{ ZDPU_RULE_ILLEGAL, 2, "1x1 kernel", WITH_ALU("exec_mode=7 stride_w=2", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "kernel_d", WITH_ALU("exec_mode=3", "kernel_d=2") },
	{ ZDPU_RULE_ILLEGAL, 2, "elew_type", WITH_ELEW("", "elew_type=2") },
	{ ZDPU_RULE_ILLEGAL, 2, "two inputs", WITH_ELEW("", "elew_type=1") },
	{ ZDPU_RULE_ILLEGAL, 2, "jump_bank", WITH_ELEW("jump_bank=3", "valid_pixel_parallel=3") },
	{ ZDPU_RULE_ILLEGAL, 2, "fresh ELEWINITs", WITH_ELEW("id=1", "") },
	{ ZDPU_RULE_ILLEGAL, 2, "fresh ELEWINITs", "ELEWINIT; ELEW; ELEW; END" },
};

static void violations_are_named(void **state)
{
	for (const struct violation *v = violations; v < violations + ARRAY_SIZE(violations); v++) {
		struct zdpu_check_report report;
		struct zdpu_error err = { 0 };

		if (check_text(v->fingerprint, v->text, &report, &err) != -EINVAL ||
		    report.rule != v->rule || report.instruction != v->instruction ||
		    !strstr(err.message, v->message))
			fail_msg("%s gives '%s'", v->text, err.message);
	}
}

static void bad_words_break_e1(void **state)
{
	struct zdpu_check_report report;
	struct zdpu_buffer code = { 0 };
	struct zdpu_error err;

	assemble(&code, "SAVE; END");
	code.data[20] = 1;
	assert_int_equal(check_code(0, &code, &report, &err), -EINVAL);
	assert_int_equal(report.rule, ZDPU_RULE_E1);
	assert_message(&err, "instruction 1 (END at byte 20): rule E1: a reserved bit");

	code.data[23] = 0x62;
	assert_int_equal(check_code(0, &code, &report, &err), -EINVAL);
	assert_int_equal(report.rule, ZDPU_RULE_E1);
	assert_message(&err, "no opcode 0x6");
	zdpu_buffer_fini(&code);
}

static void lawful_freedoms_are_clean(void **state)
{
	static const char *const texts[] = {
		"END",
		WITH_CONV("", ""),
		WITH_ALU("", ""),
		WITH_ELEW("bank_id_in=8", "length=9"),
		WITH_LOAD("ddr_addr=4084 length=3 jump_read=3 channel=9 pad_end=10"),
		WITH_LOAD("bank_addr=2047 length=2"),
		"SAVE reg_id=3 pair=first bank_id=7; SAVE reg_id=3 pair=second hp_id=1 ddr_addr=1; END",
		/* An INIT orders its engine's own work. */
		"CONVINIT shift_cut=4; CONV bank_id_out=1; CONVINIT shift_cut=4;"
		"CONV bank_id_in=1 bank_id_out=8 send=save;" SAVE_AFTER("conv", "") "END",
		/* Interleaved bytes do not conflict, and padding is not read. */
		"SAVE reg_id=1 bank_id=9 length=3 jump_write=2;" WITH_LOAD("reg_id=1 ddr_addr=3"),
		"LOAD bank_id=1 send=conv; LOAD send=misc; CONVINIT shift_cut=4 kernel_h=2;"
		"CONV pad_top=1 pad_bottom=1 wait=load send=save bank_id_out=8;"
		"ALUINIT; ALU wait=load send=save bank_id_out=9;" SAVE_AFTER("conv,misc", "") "END",
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		struct zdpu_check_report report;
		struct zdpu_error err;

		assert_ok(check_text(0, texts[i], &report, &err), &err);
		assert_int_equal(report.unproven, 0);
	}
}

/* @count SAVEs send tokens, each taken at once or all at the end; nothing holds the sender back. */
static int check_pending(int count, bool taken_at_once, struct zdpu_check_report *report)
{
	struct zdpu_buffer code = { 0 };
	struct zdpu_error err;
	int ret;

	for (int i = 0; i < count && !taken_at_once; i++)
		assemble(&code, "SAVE bank_id=1 send=conv");
	for (int i = 0; i < count; i++) {
		if (taken_at_once)
			assemble(&code, "SAVE bank_id=1 send=conv");
		assemble(&code, "CONVINIT; CONV wait=save bank_id_out=8");
	}
	assemble(&code, "CONVINIT; CONV bank_id_out=8 send=save; SAVE wait=conv; END");
	ret = check_code(0, &code, report, &err);
	zdpu_buffer_fini(&code);
	return ret;
}

static void counters_have_limits(void **state)
{
	struct zdpu_check_report report;

	assert_int_equal(check_pending(204, false, &report), 0);
	assert_int_equal(report.pending_in_order, 204);
	assert_int_equal(check_pending(205, false, &report), -EINVAL);
	assert_int_equal(report.rule, ZDPU_RULE_E4);

	assert_int_equal(check_pending(244, true, &report), 0);
	assert_int_equal(report.pending_in_order, 1);
	assert_int_equal(report.pending_any_timing, 244);
	assert_int_equal(check_pending(245, true, &report), -EINVAL);
	assert_int_equal(report.rule, ZDPU_RULE_E4);
}

static void unproven_forms_are_reported(void **state)
{
	static const char *const texts[ZDPU_UNPROVEN_COUNT] = {
		[ZDPU_UNPROVEN_CONST_LOAD] = WITH_LOAD("broadcast=7"),
		[ZDPU_UNPROVEN_CONST_SAVE] = WITH_SAVE("const_en=1"),
		[ZDPU_UNPROVEN_ARGMAX] = WITH_SAVE("argmax=2"),
		[ZDPU_UNPROVEN_HIGH_REGION] = WITH_LOAD("reg_id=4"),
		[ZDPU_UNPROVEN_SAVE_REGION] = WITH_SAVE("reg_id=2"),
		[ZDPU_UNPROVEN_DIRECT_COPY] = LOAD_FOR("save", "") SAVE_AFTER("load", "") "END",
		[ZDPU_UNPROVEN_BANK_GAPS] = WITH_LOAD("length=2 jump_write=2"),
		[ZDPU_UNPROVEN_CONV_JUMP] = WITH_CONV("jump_read=2", ""),
		[ZDPU_UNPROVEN_ROW_WRAP] = WITH_CONV("valid_pixel_parallel=2", "bank_id_out=15"),
		[ZDPU_UNPROVEN_LARGE_PAD] = WITH_CONV("", "pad_left=1"),
		[ZDPU_UNPROVEN_FOURTH_BASE] =
			WITH_CONV("valid_pixel_parallel=8 kernel_h=11", "bank_id_in=7"),
		[ZDPU_UNPROVEN_RELU6] = WITH_CONV("act_type=4", ""),
		[ZDPU_UNPROVEN_ALU_PRELU] = WITH_ALU("exec_mode=1", ""),
		[ZDPU_UNPROVEN_ALU_LEAKY_RELU] = WITH_ALU("exec_mode=4", ""),
		[ZDPU_UNPROVEN_ALU_MAX_REDUCE] = WITH_ALU("exec_mode=5", ""),
		[ZDPU_UNPROVEN_ALU_W16] = WITH_ALU("exec_mode=8", ""),
		[ZDPU_UNPROVEN_ALU_LEAKY_ACT] = WITH_ALU("act_type=3", ""),
		[ZDPU_UNPROVEN_KERNEL_DEPTH] = WITH_ALU("", "kernel_d=2"),
		[ZDPU_UNPROVEN_ELEW_INPUTS] = WITH_ELEW(
			"; ELEWINIT id=1 jump_read=1; ELEWINIT id=2 jump_read=1", "num=3"),
		[ZDPU_UNPROVEN_ELEW_BROADCAST] = WITH_ELEW("share_pp=1", ""),
		[ZDPU_UNPROVEN_SHORT_PADDED_LOAD] =
			WITH_LOAD("length=2 channel=9 jump_read=3 pad_start=3"),
		[ZDPU_UNPROVEN_WIDE_STRIDE] = WITH_CONV("stride_w=2", ""),
		[ZDPU_UNPROVEN_POOL_STRIDE_OUT] = WITH_ALU("exec_mode=3 stride_out=2", ""),
		[ZDPU_UNPROVEN_FIELD_RANGE] = WITH_CONV("shift_cut=15", ""),
	};

	for (enum zdpu_unproven form = 0; form < ZDPU_UNPROVEN_COUNT; form++) {
		uint64_t fingerprint = ZDPU_FINGERPRINT_B4096 | ZDPU_FEATURE_ALU_LEAKY_RELU;
		struct zdpu_check_report report;
		struct zdpu_error err;

		assert_ok(check_text(fingerprint, texts[form], &report, &err), &err);
		assert_int_equal(report.unproven, 1u << form);
		assert_non_null(zdpu_unproven_name(form));
		if (form == ZDPU_UNPROVEN_ARGMAX)
			assert_int_equal(report.first_unproven[form], 3);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(violations_are_named),
		cmocka_unit_test(bad_words_break_e1),
		cmocka_unit_test(lawful_freedoms_are_clean),
		cmocka_unit_test(counters_have_limits),
		cmocka_unit_test(unproven_forms_are_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
