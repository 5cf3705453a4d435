// SPDX-License-Identifier: MIT
/*
 * One pass in stream order. Tokens carry vector clocks, so each engine knows how far the others
 * have surely come; an access races if a conflicting one is more recent than that.
 */
#include <stdarg.h>
#include <stdio.h>

#include "isa/checker.h"

int zdpu_violation(struct zdpu_checker *checker, enum zdpu_rule rule, const char *format, ...)
{
	char cause[256], label[16];
	va_list args;

	va_start(args, format);
	vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	if (rule <= ZDPU_RULE_E11)
		snprintf(label, sizeof(label), "rule E%d", rule);
	else
		snprintf(label, sizeof(label), "%s",
			 rule == ZDPU_RULE_ILLEGAL ? "illegal" :
			 rule == ZDPU_RULE_RACE	   ? "race" :
						     "deadlock");

	checker->report->rule = rule;
	checker->report->instruction = checker->reader.index;
	zdpu_reader_fail(&checker->reader, checker->err, -EINVAL, "%s: %s", label, cause);
	return -EINVAL;
}

/* An engine with an unlimited queue. */
struct token_runner {
	struct zdpu_reader reader;
	bool pending; /* the reader is at an instruction of this engine that has not run */
	size_t tokens[ZDPU_ENGINES]; /* from each engine */
};

/* The engine whose token the runner's instruction lacks, or its own. */
static enum zdpu_engine awaited(const struct token_runner *runner, enum zdpu_engine own)
{
	for (enum zdpu_engine from = 0; from < ZDPU_ENGINES; from++)
		if (from != own && runner->reader.insn.dpdon & 1 << from && !runner->tokens[from])
			return from;
	return own;
}

static bool run_one(struct token_runner *runners, enum zdpu_engine own, struct zdpu_error *err)
{
	struct token_runner *runner = &runners[own];
	const struct zdpu_insn *insn = &runner->reader.insn;

	while (!runner->pending && zdpu_reader_next(&runner->reader, err) > 0)
		runner->pending = zdpu_opcode_engine(insn->opcode) == own;
	if (!runner->pending || awaited(runner, own) != own)
		return false;

	for (enum zdpu_engine other = 0; other < ZDPU_ENGINES; other++) {
		runner->tokens[other] -= insn->dpdon >> other & 1;
		runners[other].tokens[own] += insn->dpdby >> other & 1;
	}
	runner->pending = false;
	return true;
}

/* A taker stands before its sender. Runs the engines to see whether that is the worst of it. */
static int blame_early_wait(struct zdpu_checker *checker, enum zdpu_engine from)
{
	struct token_runner runners[ZDPU_ENGINES] = { 0 };
	const struct token_runner *stuck = NULL;
	bool progress = true;

	for (enum zdpu_engine engine = 0; engine < ZDPU_ENGINES; engine++)
		zdpu_reader_init(&runners[engine].reader, NULL, checker->code, checker->size);
	while (progress) {
		progress = false;
		for (enum zdpu_engine engine = 0; engine < ZDPU_ENGINES; engine++)
			progress |= run_one(runners, engine, checker->err);
	}

	for (const struct token_runner *runner = runners; runner < runners + ZDPU_ENGINES; runner++)
		if (runner->pending && (!stuck || runner->reader.index < stuck->reader.index))
			stuck = runner;
	if (!stuck)
		return zdpu_violation(checker, ZDPU_RULE_E4,
				      "it stands before the %s instruction that it waits for",
				      zdpu_engine_name(from));
	checker->reader = stuck->reader;
	return zdpu_violation(checker, ZDPU_RULE_DEADLOCK, "it waits for ever for the %s engine",
			      zdpu_engine_name(awaited(stuck, stuck - runners)));
}

static int take_token(struct zdpu_checker *checker, enum zdpu_engine from)
{
	struct zdpu_token_queue *queue = &checker->engines[from].to[checker->engine];
	struct zdpu_known *known = &checker->engines[checker->engine].known;
	const struct zdpu_known *told;

	if (queue->takers.count == queue->sent.count)
		return blame_early_wait(checker, from);
	told = &queue->sent.items[queue->takers.count];
	for (int engine = 0; engine < ZDPU_ENGINES; engine++)
		known->finished[engine] = zdpu_max(known->finished[engine], told->finished[engine]);
	return zdpu_vec_push(&queue->takers, checker->stamp, checker->err);
}

static int send_token(struct zdpu_checker *checker, enum zdpu_engine to)
{
	struct zdpu_engine_history *sender = &checker->engines[checker->engine];
	struct zdpu_check_report *report = checker->report;
	struct zdpu_token_queue *queue = &sender->to[to];
	struct zdpu_known known = sender->known;
	int in_order, any_timing;

	known.finished[checker->engine] = checker->stamp;
	if (zdpu_vec_push(&queue->sent, known, checker->err))
		return -ENOMEM;

	while (queue->surely_taken < queue->takers.count &&
	       queue->takers.items[queue->surely_taken] <= known.finished[to])
		queue->surely_taken++;
	in_order = queue->sent.count - queue->takers.count;
	any_timing = queue->sent.count - queue->surely_taken;
	report->pending_in_order = zdpu_max(report->pending_in_order, in_order);
	report->pending_any_timing = zdpu_max(report->pending_any_timing, any_timing);
	if (in_order > ZDPU_MAX_PENDING_IN_ORDER || any_timing > ZDPU_MAX_PENDING_ANY_TIMING)
		return zdpu_violation(
			checker, ZDPU_RULE_E4,
			"%d tokens for the %s engine are pending in stream order and %d under any timing; the limits are %d and %d",
			in_order, zdpu_engine_name(to), any_timing, ZDPU_MAX_PENDING_IN_ORDER,
			ZDPU_MAX_PENDING_ANY_TIMING);
	return 0;
}

static int for_other_engines(struct zdpu_checker *checker, int mask,
			     int (*fn)(struct zdpu_checker *, enum zdpu_engine))
{
	int ret = 0;

	for (enum zdpu_engine other = 0; other < ZDPU_ENGINES && !ret; other++)
		if (other != checker->engine && mask & 1 << other)
			ret = fn(checker, other);
	return ret;
}

static int blame_access(struct zdpu_checker *checker, enum zdpu_rule rule,
			const struct zdpu_access *access, uint32_t earlier, const char *did)
{
	return zdpu_violation(
		checker, rule, "it %s %s %d to %d of %s %d, where instruction %u %s, and %s",
		access->write ? "writes" : "reads", access->ddr ? "bytes" : "lines", access->start,
		zdpu_access_end(access) - 1, access->ddr ? "region" : "bank", access->id,
		earlier - 1, did,
		rule == ZDPU_RULE_RACE ? "no token orders the two" :
					 "neither an INIT nor a token orders the two");
}

static int check_races(struct zdpu_checker *checker, const struct zdpu_access *access)
{
	const struct zdpu_known *known = &checker->engines[checker->engine].known;

	for (enum zdpu_engine engine = 0; engine < ZDPU_ENGINES; engine++) {
		const struct zdpu_engine_history *other = &checker->engines[engine];
		uint32_t safe = known->finished[engine], last;

		if (engine == checker->engine)
			continue;
		last = zdpu_stamps_max(&other->written, access, safe);
		if (last > safe)
			return blame_access(checker, ZDPU_RULE_RACE, access, last, "writes");
		last = access->write ? zdpu_stamps_max(&other->read, access, safe) : safe;
		if (last > safe)
			return blame_access(checker, ZDPU_RULE_RACE, access, last, "reads");
	}
	return 0;
}

static int check_own_engine(struct zdpu_checker *checker, const struct zdpu_access *access)
{
	const struct zdpu_engine_history *own = &checker->engines[checker->engine];
	uint32_t safe = zdpu_max(own->known.finished[checker->engine], own->last_init);
	uint32_t last = zdpu_stamps_max(&own->written, access, safe);

	if (last == checker->stamp)
		return zdpu_violation(checker, ZDPU_RULE_E7,
				      "its rows overwrite each other in bank %d", access->id);
	if (last > safe)
		return blame_access(checker, ZDPU_RULE_E6, access, last, "writes");
	if (access->write &&
	    zdpu_stamps_max(&own->read, access, checker->stamp - 1) == checker->stamp)
		return zdpu_violation(checker, ZDPU_RULE_E7,
				      "its output overlaps its input in bank %d", access->id);
	return 0;
}

static void check_access(void *context, const struct zdpu_access *access)
{
	struct zdpu_checker *checker = context;
	struct zdpu_engine_history *own = &checker->engines[checker->engine];

	if (!checker->status)
		checker->status = check_races(checker, access);
	if (!checker->status && !access->ddr)
		checker->status = check_own_engine(checker, access);
	if (!checker->status)
		checker->status = zdpu_stamps_raise(access->write ? &own->written : &own->read,
						    access, checker->stamp, checker->err);
}

static bool is_in_place(const struct zdpu_target *target, const struct zdpu_work *work,
			const struct zdpu_bank_tile *in)
{
	for (int y = 0; y < work->rows; y++) {
		struct zdpu_bank_place from = zdpu_tile_row(target, in, y);
		struct zdpu_bank_place to = zdpu_tile_row(target, &work->out, y);

		if (from.bank != to.bank || from.line != to.line)
			return false;
	}
	return work->columns == 1 || in->jump == work->out.jump;
}

/* E7 lets an ELEW write exactly over an input. The write then has every conflict of the read. */
static void drop_inputs_in_place(const struct zdpu_target *target, struct zdpu_work *work)
{
	int kept = 0;

	for (int i = 0; i < work->elew.num; i++)
		if (!is_in_place(target, work, &work->elew.in[i]))
			work->elew.in[kept++] = work->elew.in[i];
	work->elew.num = kept;
}

static int check_work(struct zdpu_checker *checker)
{
	const struct zdpu_insn *insn = &checker->reader.insn;
	int ret = zdpu_check_fields(checker);

	if (!ret)
		ret = for_other_engines(checker, insn->dpdon, take_token);
	if (ret)
		return ret;
	if (insn->opcode == ZDPU_INSN_ELEW)
		drop_inputs_in_place(checker->target, &checker->work);
	zdpu_work_accesses(checker->target, &checker->work, check_access, checker);
	return checker->status ? checker->status :
				 for_other_engines(checker, insn->dpdby, send_token);
}

static int check_end(struct zdpu_checker *checker)
{
	const struct zdpu_known *known = &checker->engines[ZDPU_ENGINE_SAVE].known;

	if (checker->reader.offset + sizeof(uint32_t) != checker->size)
		return zdpu_violation(checker, ZDPU_RULE_E4, "the stream goes on after END");
	for (enum zdpu_engine from = 0; from < ZDPU_ENGINES; from++) {
		const struct zdpu_engine_history *sender = &checker->engines[from];

		for (enum zdpu_engine to = 0; to < ZDPU_ENGINES; to++)
			if (sender->to[to].sent.count != sender->to[to].takers.count)
				return zdpu_violation(
					checker, ZDPU_RULE_E4,
					"a token from the %s to the %s engine is never taken",
					zdpu_engine_name(from), zdpu_engine_name(to));
		if (from != ZDPU_ENGINE_SAVE && sender->last > known->finished[from])
			return zdpu_violation(checker, ZDPU_RULE_E4,
					      "no token orders instruction %u before END",
					      sender->last - 1);
	}
	return 0;
}

static void note_unproven(struct zdpu_checker *checker)
{
	const struct zdpu_reader *reader = &checker->reader;
	struct zdpu_check_report *report = checker->report;
	uint32_t fresh = zdpu_insn_unproven(checker->target, &reader->state, &reader->insn) &
			 ~report->unproven;

	report->unproven |= fresh;
	for (; fresh; fresh &= fresh - 1)
		report->first_unproven[__builtin_ctz(fresh)] = reader->index;
}

static int check_insn(struct zdpu_checker *checker)
{
	const struct zdpu_reader *reader = &checker->reader;
	const struct zdpu_insn *insn = &reader->insn;
	const char *why = zdpu_insn_illegal(checker->target, &reader->state, insn);
	struct zdpu_engine_history *own;

	checker->engine = zdpu_opcode_engine(insn->opcode);
	checker->stamp = reader->index + 1;
	if (reader->reserved_bits)
		return zdpu_violation(checker, ZDPU_RULE_E1, "a reserved bit is set");
	if (why)
		return zdpu_violation(checker, ZDPU_RULE_ILLEGAL, "%s", why);
	if (zdpu_check_sequence(checker))
		return -EINVAL;
	note_unproven(checker);

	own = &checker->engines[checker->engine];
	own->last = checker->stamp;
	own->last_opcode = insn->opcode;
	if (zdpu_work_init(&checker->work, &reader->state, insn))
		return check_work(checker);
	if (insn->opcode == ZDPU_INSN_END)
		return check_end(checker);
	own->last_init = checker->stamp;
	return 0;
}

static int check_all(struct zdpu_checker *checker)
{
	struct zdpu_reader *reader = &checker->reader;
	int ret;

	zdpu_reader_init(reader, NULL, checker->code, checker->size);
	while ((ret = zdpu_reader_next(reader, checker->err)) > 0) {
		ret = check_insn(checker);
		if (ret || reader->insn.opcode == ZDPU_INSN_END)
			return ret;
	}
	checker->report->rule = ret ? ZDPU_RULE_E1 : ZDPU_RULE_E4;
	checker->report->instruction = reader->index;
	return ret ? zdpu_wrap(checker->err, "rule E1") :
		     zdpu_fail(checker->err, -EINVAL, "rule E4: the stream has no END");
}

static void history_fini(struct zdpu_engine_history *history)
{
	for (int to = 0; to < ZDPU_ENGINES; to++) {
		zdpu_vec_fini(&history->to[to].sent);
		zdpu_vec_fini(&history->to[to].takers);
	}
	zdpu_stamps_fini(&history->read);
	zdpu_stamps_fini(&history->written);
}

int zdpu_check_stream(const struct zdpu_target *target, const void *code, size_t size,
		      const size_t *region_sizes, struct zdpu_check_report *report,
		      struct zdpu_error *err)
{
	struct zdpu_check_report unwanted;
	struct zdpu_checker checker = {
		.target = target,
		.code = code,
		.size = size,
		.region_sizes = region_sizes,
		.report = report ? report : &unwanted,
		.err = err,
	};
	int ret;

	*checker.report = (struct zdpu_check_report){ 0 };
	ret = check_all(&checker);
	for (int engine = 0; engine < ZDPU_ENGINES; engine++)
		history_fini(&checker.engines[engine]);
	return ret;
}
