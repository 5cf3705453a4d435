// SPDX-License-Identifier: MIT
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void zdpu_error_set(struct zdpu_error *err, int code, const char *format, ...)
{
	char spelled[sizeof(err->message)];
	va_list args;

	zdpu_spell_options(spelled, sizeof(spelled), format);
	err->code = code;
	va_start(args, format);
	vsnprintf(err->message, sizeof(err->message), spelled, args);
	va_end(args);
}

static void prefix_message(struct zdpu_error *err, const char *format, va_list args)
{
	/* A context can hold a name from a file, which must not crowd out the cause. */
	char context[sizeof(err->message) / 4];
	char cause[sizeof(err->message)];

	vsnprintf(context, sizeof(context), format, args);
	memcpy(cause, err->message, sizeof(cause));
	zdpu_error_set(err, err->code, "%s: %s", context, cause);
}

int zdpu_wrap(struct zdpu_error *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	prefix_message(err, format, args);
	va_end(args);
	return err->code;
}

int zdpu_fail_errno(struct zdpu_error *err, const char *format, ...)
{
	int number = errno ? errno : EIO;
	va_list args;

	zdpu_error_set(err, -number, "%s", strerror(number));
	va_start(args, format);
	prefix_message(err, format, args);
	va_end(args);
	return err->code;
}
