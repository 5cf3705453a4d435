/* SPDX-License-Identifier: MIT */
/* Filling in a struct zdpu_error. A library never prints, exits or aborts. */
#ifndef ZDPU_BASE_ERROR_H
#define ZDPU_BASE_ERROR_H

#include <errno.h>

#include <zdpu/common.h>

#include "base/util.h"

/*
 * Callers may pass NULL for an error that they do not want, so each public function that takes one
 * begins with "err = zdpu_error_or_local(err);". The local one lasts until that function returns.
 */
#define zdpu_error_or_local(err) ((err) ?: &(struct zdpu_error){ 0 })

/* @format names an option as in "give {calibration}", which the caller's program then spells. */
void zdpu_error_set(struct zdpu_error *err, int code, const char *format, ...) ZDPU_PRINTF(3, 4);

/* Sets the error and yields @errnum, a negative errno: return zdpu_fail(err, -EINVAL, "..."). */
#define zdpu_fail(err, errnum, ...) (zdpu_error_set(err, errnum, __VA_ARGS__), (errnum))

/* Puts "context: " before the message of an error that is already set, and returns its code. */
int zdpu_wrap(struct zdpu_error *err, const char *format, ...) ZDPU_PRINTF(2, 3);

/* Sets the error to "context: description of errno", and returns its code. */
int zdpu_fail_errno(struct zdpu_error *err, const char *format, ...) ZDPU_PRINTF(2, 3);

static inline int zdpu_no_memory(struct zdpu_error *err)
{
	return zdpu_fail(err, -ENOMEM, "out of memory");
}

#endif
