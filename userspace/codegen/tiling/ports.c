// SPDX-License-Identifier: MIT
/*
 * Two engines are taken to meet at a port as often as they would by chance. That makes the loss a
 * quadratic function of who uses which group, and moving one part at a time finds a low point.
 */
#include "codegen/tiling/ports.h"

#include <string.h>

/* The share of the time that is charged for leaving one group empty, and so halving the room. */
#define IMBALANCE_COST 0.02
#define MOST_ROUNDS 4

/* A meeting delays the end only as far as one of the two engines has no time to spare. */
static double meetings(const struct zdpu_port_cycles *ports, const struct zdpu_tally *tally)
{
	double cycles = (double)zdpu_max(tally->cycles, 1), sum = 0;

	for (int a = 0; a < ZDPU_ENGINES; a++)
		for (int b = 0; b < a; b++)
			sum += ((double)ports->reads[a] * (double)ports->reads[b] +
				(double)ports->writes[a] * (double)ports->writes[b]) *
			       (double)zdpu_max(tally->busy[a], tally->busy[b]);
	return sum / (cycles * cycles);
}

int64_t zdpu_tally_contention(const struct zdpu_tally *tally)
{
	double sum = 0;

	for (int g = 0; g < ZDPU_MAX_BANK_GROUPS; g++)
		sum += meetings(&tally->ports[g], tally);
	return (int64_t)sum;
}

struct assignment {
	struct zdpu_part_use groups[2];
	uint64_t bits[2 * ZDPU_MAX_PLANES / 64];
	double cost;
};

static void add_use(struct zdpu_part_use *sum, const struct zdpu_part_use *use, int sign)
{
	for (int e = 0; e < ZDPU_ENGINES; e++) {
		sum->ports.reads[e] += sign * use->ports.reads[e];
		sum->ports.writes[e] += sign * use->ports.writes[e];
	}
	sum->lines += sign * use->lines;
}

static void move_part(struct assignment *a, const struct zdpu_part_use *uses, int part)
{
	int from = a->bits[part / 64] >> part % 64 & 1;

	add_use(&a->groups[from], &uses[part], -1);
	add_use(&a->groups[!from], &uses[part], 1);
	a->bits[part / 64] ^= UINT64_C(1) << part % 64;
}

static double cost_of(const struct assignment *a, const struct zdpu_tally *tally)
{
	double imbalance = (double)(a->groups[0].lines - a->groups[1].lines) /
			   (a->groups[0].lines + a->groups[1].lines + 1);

	return meetings(&a->groups[0].ports, tally) + meetings(&a->groups[1].ports, tally) +
	       IMBALANCE_COST * (double)tally->cycles * imbalance * imbalance;
}

/* Returns whether any part moved. */
static bool improve(struct assignment *a, const struct zdpu_part_use *uses, int count,
		    const struct zdpu_tally *tally)
{
	double before = a->cost;

	for (int part = 0; part < count; part++) {
		double cost;

		if (!uses[part].lines)
			continue;
		move_part(a, uses, part);
		cost = cost_of(a, tally);
		if (cost < a->cost)
			a->cost = cost;
		else
			move_part(a, uses, part);
	}
	return a->cost < before;
}

/* It starts with the conv engine reading group 0 and writing group 1, and misc the other way. */
void zdpu_choose_groups(struct zdpu_tiling *tiling, const struct zdpu_part_use *uses, int count,
			const struct zdpu_tally *tally)
{
	struct assignment a = { 0 };

	for (int part = 0; part < count; part++) {
		const struct zdpu_port_cycles *ports = &uses[part].ports;

		add_use(&a.groups[0], &uses[part], 1);
		if (ports->reads[ZDPU_ENGINE_MISC] + ports->writes[ZDPU_ENGINE_CONV] >
		    ports->reads[ZDPU_ENGINE_CONV] + ports->writes[ZDPU_ENGINE_MISC])
			move_part(&a, uses, part);
	}
	a.cost = cost_of(&a, tally);
	for (int round = 0; round < MOST_ROUNDS; round++)
		if (!improve(&a, uses, count, tally))
			break;
	tiling->grouped = true;
	memcpy(tiling->groups, a.bits, sizeof(a.bits));
}
