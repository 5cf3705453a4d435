/* SPDX-License-Identifier: GPL-2.0-only */
/* The query, callers of other ages, and fdinfo. */

TEST_F(zdpu, query_describes_the_device)
{
	struct zdpu_target target;

	EXPECT_EQ(NULL, zdpu_target_decode(&target, self->info.fingerprint));
	EXPECT_LE(1, self->info.core_count);
	EXPECT_GE(4, self->info.core_count);
	EXPECT_EQ((1 << self->info.core_count) - 1, self->info.core_mask);
	EXPECT_NE(0, self->info.clock_mhz);
	EXPECT_EQ(1, __builtin_popcount(self->info.offset_alignment));
	EXPECT_EQ(0, self->info.pad);
	TH_LOG("fingerprint %#llx, %u cores, offsets aligned to %u, %s", self->info.fingerprint,
	       self->info.core_count, self->info.offset_alignment,
	       self->info.flags & DRM_ZDPU_DEVICE_POLLING ? "polling" : "interrupts");
}

TEST_F(zdpu, query_suits_older_and_newer_callers)
{
	__u64 answer[sizeof(self->info) / sizeof(__u64) + 64];
	struct drm_zdpu_query args = {};

	ASSERT_EQ(0, call(self->fd, DRM_IOCTL_ZDPU_QUERY, &args));
	EXPECT_LE(sizeof(self->info), args.size);

	memset(answer, 0xff, sizeof(answer));
	args = (struct drm_zdpu_query){ .size = sizeof(answer[0]), .pointer = (uintptr_t)answer };
	ASSERT_EQ(0, call(self->fd, DRM_IOCTL_ZDPU_QUERY, &args));
	EXPECT_EQ(self->info.fingerprint, answer[0]);
	EXPECT_EQ(UINT64_MAX, answer[1]);

	args.size = sizeof(answer);
	ASSERT_EQ(0, call(self->fd, DRM_IOCTL_ZDPU_QUERY, &args));
	EXPECT_EQ(0, answer[ARRAY_SIZE(answer) - 1]);
}

TEST_F(zdpu, query_bad_type)
{
	EXPECT_EQ(-EINVAL, call(self->fd, DRM_IOCTL_ZDPU_QUERY, &(struct drm_zdpu_query){ 99 }));
}

TEST_F(zdpu, query_bad_pointer)
{
	struct drm_zdpu_query args = { .size = sizeof(self->info), .pointer = BAD_POINTER };

	EXPECT_EQ(-EFAULT, call(self->fd, DRM_IOCTL_ZDPU_QUERY, &args));
}

TEST_F(zdpu, unknown_members_must_be_zero)
{
	struct {
		struct drm_zdpu_create_bo known;
		__u64 unknown;
	} newer = { { .size = PAGE } };
	unsigned long request = DRM_IOWR(_IOC_NR(DRM_IOCTL_ZDPU_CREATE_BO), newer);

	ASSERT_EQ(0, call(self->fd, request, &newer));
	EXPECT_NE(0, newer.known.handle);

	newer.unknown = 1ull << 63;
	EXPECT_EQ(-E2BIG, call(self->fd, request, &newer));
}

/* The number after @key in the fdinfo of @fd, or -1. */
static long long read_usage(int fd, const char *key)
{
	char path[64], line[128];
	long long value = -1;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	file = fopen(path, "r");
	while (file && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key)))
			value = strtoll(line + strlen(key), NULL, 10);
	}
	if (file)
		fclose(file);
	return value;
}

TEST_F(zdpu, fdinfo_counts_this_file_only)
{
	const struct drm_zdpu_wait *result = &self->job->result;
	int other = must(open_dpu());

	ASSERT_EQ(0, job_run(self->job));
	EXPECT_EQ(result->end_ns - result->start_ns, read_usage(self->fd, "drm-engine-dpu:"));
	EXPECT_EQ(result->cycles, read_usage(self->fd, "drm-cycles-dpu:"));
	EXPECT_EQ(self->info.core_count, read_usage(self->fd, "drm-engine-capacity-dpu:"));
	EXPECT_LT(0, read_usage(self->fd, "drm-total-memory:"));

	EXPECT_EQ(0, read_usage(other, "drm-engine-dpu:"));
	EXPECT_EQ(0, read_usage(other, "drm-total-memory:"));
	close(other);
}
