// The shapes of the API's answers, for the type checker only. They follow `common/src/view.rs`.

/**
 * @typedef {"blocked" | "waiting" | "running" | "succeeded" | "failed" | "cancelled" | "skipped" | "waived"} TaskState
 * @typedef {Record<TaskState, number>} Counts
 * @typedef {{name: string, role: string, account: string | null}} Me
 * @typedef {{group: string, tasks: number, reason: string, detail: string}} Why
 * @typedef {{account: string, level: number | null, core_seconds: number, gpu_seconds: number}} Usage
 * @typedef {{position: number, count: number, first_index: number, last_index: number, tasks: Counts, stopping: number}} GridCell
 * @typedef {{group: string, total: number, from: number, to: number, cells: GridCell[]}} Grid
 * @typedef {{group: string, tasks: string, count: number}} Range
 * @typedef {{name: string, per: "task" | "node", max: number, used: number, holders: Tenant[]}} Licence
 * @typedef {ClusterNode & {attempts: Tenant[], drained_by: string | null}} NodeDetail
 */

/**
 * @typedef {object} Task
 * @property {string} group
 * @property {number} index
 * @property {TaskState} state
 * @property {string | null} line
 * @property {string | null} frames
 * @property {Record<string, string> | null} values
 * @property {Attempt[]} attempts
 */

/**
 * A running attempt, as a node or a licence lists it.
 * @typedef {object} Tenant
 * @property {number} job
 * @property {string} name
 * @property {string} account
 * @property {string} submitted_by
 * @property {string | null} group
 * @property {number | null} index
 * @property {number} number
 * @property {string} node
 * @property {string} started_at
 * @property {number} cpus
 * @property {number} mem
 * @property {number} gpus
 * @property {string | null} ends_by
 * @property {number | null} rank
 */

/**
 * @typedef {object} Status
 * @property {string} version
 * @property {string} policy
 * @property {string} started_at
 * @property {number} nodes
 * @property {number} cpus
 * @property {number} cpus_used
 * @property {number} jobs
 * @property {number} blocked
 * @property {number} waiting
 * @property {number} paused
 * @property {number} running
 * @property {string | null} store_error
 */

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {string} name
 * @property {string} account
 * @property {"waiting" | "running" | "paused" | "succeeded" | "failed" | "cancelled"} state
 * @property {number} priority
 * @property {string} submitted_at
 * @property {string} submitted_by
 * @property {string | null} finished_at
 * @property {Counts} tasks
 * @property {Group[] | null} [groups] Only for a token that may read the job.
 * @property {string | null} [begin_at] Likewise.
 * @property {string[]} [notify] Likewise.
 * @property {boolean} [open] Likewise.
 * @property {Record<string, string>} [notes] Likewise.
 */

/**
 * @typedef {object} Pool
 * @property {string} name
 * @property {number} cpus
 * @property {number} mem
 * @property {number} gpus
 * @property {number} min
 * @property {number} max
 * @property {string} status
 * @property {{name: string, state: string}[]} workers
 * @property {string | null} last_error
 * @property {string | null} last_error_at
 */

/**
 * @typedef {object} Group
 * @property {string} name
 * @property {string[]} command
 * @property {string | null} image
 * @property {Needs} needs
 * @property {"all" | "first"} launch
 * @property {string | null} signal
 * @property {number | null} grace_ms
 * @property {string[]} fetch
 * @property {string[]} after
 * @property {string[]} after_each
 * @property {string[]} after_any
 * @property {string[]} after_start
 * @property {string[]} after_failure
 * @property {string | null} skipped_because
 * @property {GroupUse | null} used
 * @property {Counts} tasks
 */

/**
 * @typedef {object} GroupUse
 * @property {number} attempts
 * @property {number} median_mem
 * @property {number} highest_mem
 * @property {number} median_cpus
 * @property {number} highest_cpus
 * @property {string | null} advice
 */

/**
 * @typedef {object} Needs
 * @property {{cores: number} | "all" | "per_gpu"} cpus
 * @property {number} mem
 * @property {number | null} max_mem
 * @property {number} gpus
 * @property {string[]} required
 * @property {string[]} preferred
 * @property {string[]} limits
 * @property {Record<string, string>} provision
 * @property {number | null} time_limit_ms
 * @property {number} [nodes]
 * @property {string} [same]
 */

/**
 * @typedef {object} Attempt
 * @property {number} number
 * @property {string} node
 * @property {string[]} nodes
 * @property {number | null} level
 * @property {string} started_at
 * @property {string | null} ended_at
 * @property {string | null} outcome
 * @property {number | null} exit_code
 * @property {number | null} signal
 * @property {string | null} message
 * @property {string | null} phase
 * @property {number | null} peak_mem
 * @property {number | null} cpu_seconds
 * @property {string | null} stdout_file
 * @property {string | null} stderr_file
 */

/**
 * @typedef {object} ClusterNode
 * @property {string} name
 * @property {string} version
 * @property {"up" | "draining" | "unreachable" | "gone"} state
 * @property {number} cpus
 * @property {number} cpus_used
 * @property {number} mem
 * @property {number} mem_used
 * @property {number} gpus
 * @property {number} gpus_used
 * @property {number} cpu_usage
 * @property {number} mem_usage
 * @property {number} running
 * @property {Record<string, string>} labels
 * @property {Record<string, string>} provisioned
 * @property {boolean} flagged
 * @property {boolean} drained
 * @property {string | null} drain_reason
 * @property {string | null} address
 */

/**
 * @typedef {object} Account
 * @property {string} name
 * @property {number[]} rate
 * @property {number[]} balance
 * @property {number[]} cap
 * @property {number | null} level
 * @property {boolean} free
 * @property {number} running
 * @property {number} cpus_used
 * @property {number | null} max_parallel
 */

/**
 * @typedef {object} Sample
 * @property {string} at
 * @property {number} cpus
 * @property {number} cpus_used
 * @property {number} running
 * @property {number} waiting
 * @property {number} paused
 * @property {number} blocked
 * @property {Record<string, number>} accounts
 */

/**
 * What a page makes of its data. `draw` is called again whenever the pointer or a key changes how it looks.
 * @typedef {{title: string, draw: () => import("./dom.js").Child}} Page
 */

export {};
