package settings

import "time"

// Executors of an RDD application.
var (
	ExecutorMemory = sizeSetting("spark.executor.memory", 1<<30, 128<<20, 1<<40,
		"Memory of an executor, which has one core and runs one task at a time. A quarter of it, up to 1g, is for combining and sorting.")
	StorageFraction = floatSetting("spark.memory.storageFraction", 0.5, 0, 0.8,
		"Share of the rest of an executor's memory that persisted partitions and broadcasts may take.")
	MaxExecutors = intSetting("spark.dynamicAllocation.maxExecutors", 0, 0, 1_000_000,
		"The most executors that an application holds at once. 0 is no limit.").alias("spark.executor.instances")
	ExecutorIdleTimeout = durationSetting("spark.dynamicAllocation.executorIdleTimeout", 3*time.Second, 0, time.Second,
		"How long an executor without work is kept.")
	CachedExecutorIdleTimeout = durationSetting("spark.dynamicAllocation.cachedExecutorIdleTimeout", 10*time.Minute, 0, time.Second,
		"The same, for an executor that holds persisted partitions in memory.")
	ExecutorTimeout = durationSetting("spark.network.timeout", 2*time.Minute, time.Second, time.Second,
		"How long a busy executor may be silent before it is killed and its task counts as failed. A task that is only slow is not silent.")
)

// Jobs of an RDD application.
var (
	Parallelism = intSetting("spark.default.parallelism", 0, 0, 100_000,
		"Partitions into which a slice is cut, and files if they are large enough. 0 is as many as the executors that could run at once.")
	PartitionBytes = sizeSetting("spark.files.maxPartitionBytes", 128<<20, 1, 1<<40,
		"Input of one partition. Smaller files are packed together.")
	TaskFailures = intSetting("spark.task.maxFailures", 4, 1, 1000,
		"Failures of one task that fail its action. Killed attempts do not count.")
	MaxResultSize = sizeSetting("spark.driver.maxResultSize", 128<<20, 1, 1<<36,
		"Encoded bytes that one action may bring to the driver.")
	SparkSpeculation = boolSetting("spark.speculation", false,
		"Whether a slow task gets a twin, by the rules of mapreduce.job.speculative.*.")
)
