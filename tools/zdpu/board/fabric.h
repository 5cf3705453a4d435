/* SPDX-License-Identifier: MIT */
/*
 * What is in the FPGA. Reading a register that is not there hangs the whole board, so every sign
 * of that is an error.
 */
#ifndef ZDPU_TOOL_FABRIC_H
#define ZDPU_TOOL_FABRIC_H

#include "board/machine.h"
#include "board/xclbin.h"

struct design {
	struct path file;
	bool is_default; /* /etc/vart.conf named it, and not the user */
	struct xclbin xclbin;
};

/* A NULL @path stands for the file that /etc/vart.conf names. */
int design_read(struct design *design, const char *root, const char *path, struct zdpu_error *err);

int fabric_check_programmed(const char *root, struct zdpu_error *err);
/* Fails if the system says that another design is loaded. Often it says nothing. */
int fabric_check_design(const char *root, const struct design *design, struct zdpu_error *err);

#endif
