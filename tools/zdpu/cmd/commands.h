/* SPDX-License-Identifier: MIT */
#ifndef ZDPU_TOOL_COMMANDS_H
#define ZDPU_TOOL_COMMANDS_H

#include "options.h"

extern const struct command query_command;
extern const struct command attach_command;
extern const struct command detach_command;
extern const struct command doctor_command;
extern const struct command run_command;
extern const struct command detect_command;
extern const struct command eval_command;
extern const struct command bench_command;
extern const struct command selftest_command;

/* These need libzdpu-compiler. */
extern const struct command inspect_command;
extern const struct command quantize_command;
extern const struct command compile_command;
extern const struct command diff_command;
extern const struct command profile_command;
extern const struct command disasm_command;

#endif
