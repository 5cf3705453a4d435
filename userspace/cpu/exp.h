/* SPDX-License-Identifier: MIT */
/*
 * The tuned e^x is 2^n e^r, with r within ln(2) / 2 and its Taylor series. 2^128 is not a float, so
 * the series is doubled and the power halved.
 */
#ifndef ZDPU_CPU_EXP_H
#define ZDPU_CPU_EXP_H

#include <math.h>

#define ZDPU_EXP_SERIES 2.0f / 5040, 2.0f / 720, 2.0f / 120, 2.0f / 24, 2.0f / 6, 1, 2, 2
/* Results that would be subnormal are 0, since many processors take far longer over those. */
#define ZDPU_EXP_LEAST (-86.5f)
#define ZDPU_EXP_MOST 89.0f
#define ZDPU_MINUS_LN2 (-(float)M_LN2)
#define ZDPU_MINUS_LN2_REST ((float)((float)M_LN2 - M_LN2))

#define ZDPU_FLOAT_BIAS 127
#define ZDPU_FRACTION_BITS 23

#endif
