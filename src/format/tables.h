/* The one declaration of every table and column. The spool's records, the writer, the reader,
 * `rankscope check` and docs/tables.md all follow from it.
 *
 * A column is X(table, name, type in the spool, type in the file, role, default, unit, meaning).
 * A spool record may stop after any column; the rest then take their defaults. That keeps common
 * records short, and lets old spools open when columns are added. So columns and tables are only
 * ever appended. The units are those in the file: a spool's times are ticks of the table's clock.
 */
#pragma once

/* clang-format off */

#define RS_FORMAT_VERSION 1

/* X(name, layout, clock of its spool records, meaning) */
#define RS_TABLES(X) \
    X(processes, JOB, HOST, "A row per rank in order, those without data too; then one per child process that used CUDA.") \
    X(gpus, JOB, HOST, "A row per GPU that did any work. A MIG instance is a GPU of its own.") \
    X(communicators, JOB, HOST, "A row per communicator, window or file; the row number is its id in the whole job.") \
    X(members, JOB, HOST, "The members of every communicator, in the order of their ranks in it.") \
    X(sites, JOB, HOST, "A row per place in the code that called MPI.") \
    X(clock, PROCESS, HOST, "Each process's clock error, by time segment.") \
    X(gaps, PROCESS, HOST, "Intervals in which something was not recorded.") \
    X(mpi, PROCESS, HOST, "A row per MPI call, or per loop of failed polls.") \
    X(requests, PROCESS, HOST, "What else happened inside an MPI call: a row per request that it started or completed, and the receiving half of a send-receive.") \
    X(kernels, PROCESS, GPU, "A row per kernel run, graph nodes included.") \
    X(copies, PROCESS, GPU, "A row per memory copy, and per migration of managed pages.") \
    X(memsets, PROCESS, GPU, "A row per memory fill.") \
    X(cuda_calls, PROCESS, GPU, "A row per runtime or driver call that launches, copies, fills, synchronises, records an event, or allocates or frees memory.") \
    X(synchronizations, PROCESS, GPU, "What each synchronisation waited for, and where each event was recorded. Of a loop of queries it has the first, the last, and at least one in 2 ms.") \
    X(nvtx, PROCESS, HOST, "A row per NVTX range or mark.") \
    X(gpu_samples, PROCESS, HOST, "NVML's readings, about once a second, from one process for each GPU.") \
    X(windows, PROCESS, HOST, "The intervals in which a process recorded. One without rows recorded all the time; one that began outside a window has an empty row first.") \
    X(counters, PROCESS, HOST, "With --metrics: a row per measured launch and metric. The spans are the times that measuring distorted.") \
    X(pm_samples, PROCESS, GPU, "With --sample-metrics: a row per GPU and interval, from one process for each GPU.") \
    X(pc_samples, PROCESS, HOST, "With PC sampling: a row per period, instruction and stall reason. The spans are the times that sampling distorted.") \
    X(nccl, PROCESS, HOST, "A row per NCCL collective, send or receive. One inside a CUDA graph has a row for each launch of the graph.") \
    X(frames, JOB, HOST, "The tree of sampled calls: a row per function and line, below its caller.") \
    X(stacks, PROCESS, HOST, "A row per sample of a thread's stack.") \
    X(cpu_use, PROCESS, HOST, "How the thread that began the recording fared on its cores, about once a second.") \
    X(sums, PROCESS, HOST, "With --watch: the course of the whole run. The intervals grow with its age.") \
    X(alarms, PROCESS, HOST, "With --watch: a row per alarm and rank that it names, and again when it is over. They are filed under the rank that printed them.")

/* Every table with the layout PROCESS begins with these two. */
#define RS_SPAN_COLUMNS(X, T, what) \
    X(T, start, int64_t, I64, TIME, 0, "ns", "when " what " began") \
    X(T, duration, int64_t, I64, DURATION, 0, "ns", "how long " what " lasted")

#define RS_THREAD_COLUMN(X, T) \
    X(T, thread, int32_t, I32, THREAD, 0, "", "the operating system's id of the thread")

#define RS_MESSAGE_COLUMNS(X, T) \
    X(T, comm, int32_t, I32, COMM, -1, "", "row in /communicators, or -1") \
    X(T, sequence, int32_t, I32, PLAIN, -1, "", "number of the message among those with the same comm, sender, receiver and tag, or of the collective on its comm; counts from 0 and wraps at 2^31; -1 if none") \
    X(T, bytes, int64_t, I64, PLAIN, 0, "B", "size sent or received, room in a posted receive, or this rank's share of a collective; -1 if an import's source lacks it") \
    X(T, peer, int32_t, I32, RANK, -1, "", "world rank of the partner, root or target; -1 if none or not yet known") \
    X(T, tag, int32_t, I32, PLAIN, -1, "", "message tag, or -1; for MPI_Pcontrol the level, for MPI_Abort the error code")

#define RS_EVENT_COLUMN(X, T) \
    X(T, event, int8_t, I8, EVENT, 0, "", "0 none, 1 send began, 2 receive posted, 3 message received, 4 collective joined, 5 other request completed, 6 request cancelled, 7 request freed before it completed")

#define RS_REQUEST_COLUMN(X, T) \
    X(T, request, int32_t, I32, PLAIN, -1, "", "the process's id of the nonblocking operation, which ties its start to its end, and to an MPI_Request_get_status that found it complete; wraps at 2^31; -1 if none, or if it was complete at once")

#define RS_STREAM_COLUMNS(X, T) \
    X(T, context, uint32_t, U32, PLAIN, 0, "", "CUPTI's id of the context in this process") \
    X(T, stream, uint32_t, U32, PLAIN, 0, "", "CUPTI's id of the stream in this process") \
    X(T, correlation, uint32_t, U32, PLAIN, 0, "", "equals that of the row in /cuda_calls that caused it; wraps at 2^32")

#define RS_GPU_WORK_COLUMNS(X, T, what) \
    RS_SPAN_COLUMNS(X, T, what) \
    X(T, gpu, int16_t, I32, GPU, -1, "", "row in /gpus") \
    RS_STREAM_COLUMNS(X, T)

#define RS_GRAPH_COLUMNS(X, T) \
    X(T, graph, uint32_t, U32, PLAIN, 0, "", "CUPTI's id of the graph that launched it, or 0") \
    X(T, graph_node, int64_t, I64, PLAIN, 0, "", "CUPTI's id of its node in that graph, or 0")

#define RS_COLUMNS_processes(X, T) \
    X(T, rank, int32_t, I32, RANK, -1, "", "rank in MPI_COMM_WORLD, or a child's parent's; without MPI, the launcher's") \
    X(T, parent, int32_t, I32, RANK, -1, "", "for a child, the row of the rank that it descends from; else -1") \
    X(T, host, int32_t, I32, STRING, 0, "", "host name") \
    X(T, pid, int32_t, I32, PLAIN, -1, "", "process id, or -1") \
    X(T, local_rank, int32_t, I32, PLAIN, -1, "", "rank among the job's processes on its host, or -1") \
    X(T, application, int32_t, I32, PLAIN, -1, "", "number of its program in a launch of several, or -1") \
    X(T, coverage, int8_t, I8, PLAIN, 0, "", "0 no data, 1 cut short, 2 recorded to its end") \
    X(T, first_time, int64_t, I64, PLAIN, 0, "ns", "when recording began") \
    X(T, last_time, int64_t, I64, PLAIN, 0, "ns", "when recording ended") \
    X(T, clock_error, int64_t, I64, PLAIN, -1, "ns", "its largest error in /clock between MPI_Init and MPI_Finalize, or without MPI and in an import between its first and last communication; -1 if unknown") \
    X(T, dropped, int64_t, I64, PLAIN, 0, "", "records lost to a full buffer, the spool's cap, a damaged spool or a late resumption of tracing") \
    X(T, invalid, int64_t, I64, PLAIN, 0, "", "GPU records left out because they had no valid times") \
    X(T, command, int32_t, I32, STRING, 0, "", "its command line") \
    X(T, last_cpu_use, int32_t, I32, PLAIN, -1, "%", "CPU time of the application's threads in about its last second, where 100 is one core; -1 if unknown")

#define RS_COLUMNS_gpus(X, T) \
    X(T, uuid, int32_t, I32, STRING, 0, "", "UUID in the form GPU-xxxxxxxx-...; a name such as \"rank 3's GPU 0\" if an import's source lacks it") \
    X(T, model, int32_t, I32, STRING, 0, "", "product name") \
    X(T, host, int32_t, I32, STRING, 0, "", "host name") \
    X(T, pci_bus, int32_t, I32, STRING, 0, "", "PCI bus id") \
    X(T, visible, int32_t, I32, PLAIN, -1, "", "how many GPUs a process that used this one could see, or -1")

#define RS_COLUMNS_communicators(X, T) \
    X(T, kind, int32_t, I32, STRING, 0, "", "communicator, window, file, persistent collective, partitioned message or NCCL communicator") \
    X(T, size, int32_t, I32, PLAIN, 0, "", "members of its group, or of an intercommunicator's first group") \
    X(T, remote_size, int32_t, I32, PLAIN, 0, "", "members of an intercommunicator's second group, else 0") \
    X(T, first_member, int64_t, I64, PLAIN, 0, "", "row in /members where its size + remote_size members begin")

#define RS_COLUMNS_members(X, T) \
    X(T, rank, int32_t, I32, RANK, -1, "", "world rank; -1 for a process of another world, or a member of NCCL's that has no data")

#define RS_COLUMNS_sites(X, T) \
    X(T, module, int32_t, I32, STRING, 0, "", "path of the program or library") \
    X(T, build_id, int32_t, I32, STRING, 0, "", "its GNU build id in hexadecimal, or empty") \
    X(T, address, int64_t, I64, PLAIN, 0, "", "address inside the call instruction, as addr2line takes it")

#define RS_COLUMNS_clock(X, T) \
    RS_SPAN_COLUMNS(X, T, "the segment") \
    X(T, error, int64_t, I64, PLAIN, -1, "ns", "bound on the difference from rank 0's clock; -1 if unknown")

#define RS_COLUMNS_gaps(X, T) \
    RS_SPAN_COLUMNS(X, T, "the gap") \
    X(T, reason, int32_t, I32, STRING, 0, "", "what is missing, and why") \
    X(T, dropped, int64_t, I64, PLAIN, 0, "", "records lost to a full buffer, the spool's cap, a damaged spool or a late resumption of tracing") \
    X(T, invalid, int64_t, I64, PLAIN, 0, "", "GPU records left out because they had no valid times") \
    X(T, kind, int8_t, I8, PLAIN, 0, "", "0 the counted records are missing, 1 they were overwritten at the spool's cap, 2 GPU work is missing from start on, 3 something else")

#define RS_COLUMNS_mpi(X, T) \
    RS_SPAN_COLUMNS(X, T, "the call") \
    X(T, function, int16_t, I32, STRING, 0, "", "name of the function in C") \
    X(T, site, int16_t, I32, SITE, -1, "", "row in /sites, or -1") \
    RS_EVENT_COLUMN(X, T) \
    X(T, flags, int8_t, I8, PLAIN, 0, "", "sum of: 1 it returned an error, 2 a buffer is device memory, 4 a poll that found nothing, 8 a collective that no member can leave before all have entered, 16 it had not returned when the recording ended") \
    RS_MESSAGE_COLUMNS(X, T) \
    RS_REQUEST_COLUMN(X, T) \
    X(T, count, int64_t, I64, PLAIN, 1, "", "calls that this row stands for; above 1 only for failed polls") \
    X(T, outside, int64_t, I64, DURATION, 0, "ns", "the part of a folded row's duration that was spent on other things") \
    RS_THREAD_COLUMN(X, T)

#define RS_COLUMNS_requests(X, T) \
    RS_SPAN_COLUMNS(X, T, "the call in which this happened") \
    RS_EVENT_COLUMN(X, T) \
    RS_REQUEST_COLUMN(X, T) \
    RS_MESSAGE_COLUMNS(X, T) \
    RS_THREAD_COLUMN(X, T)

#define RS_COLUMNS_kernels(X, T) \
    RS_GPU_WORK_COLUMNS(X, T, "the kernel") \
    X(T, name, int32_t, I32, STRING, 0, "", "symbol name, mangled if C++") \
    X(T, grid_x, int32_t, I32, PLAIN, 1, "blocks", "grid width") \
    X(T, grid_y, uint16_t, I32, PLAIN, 1, "blocks", "grid height") \
    X(T, grid_z, uint16_t, I32, PLAIN, 1, "blocks", "grid depth") \
    X(T, block_x, uint16_t, I32, PLAIN, 1, "threads", "block width") \
    X(T, block_y, uint16_t, I32, PLAIN, 1, "threads", "block height") \
    X(T, block_z, uint16_t, I32, PLAIN, 1, "threads", "block depth") \
    X(T, registers, uint16_t, I32, PLAIN, 0, "", "registers per thread") \
    X(T, shared_memory, int32_t, I32, PLAIN, 0, "B", "static and dynamic shared memory per block") \
    RS_GRAPH_COLUMNS(X, T)

#define RS_COLUMNS_copies(X, T) \
    RS_GPU_WORK_COLUMNS(X, T, "the copy") \
    X(T, kind, int32_t, I32, STRING, 0, "", "direction, such as 'host to device' or 'page migration to device'") \
    X(T, bytes, int64_t, I64, PLAIN, 0, "B", "size") \
    X(T, pageable, int8_t, I8, PLAIN, 0, "", "1 if either side is pageable host memory") \
    RS_GRAPH_COLUMNS(X, T)

#define RS_COLUMNS_memsets(X, T) \
    RS_GPU_WORK_COLUMNS(X, T, "the fill") \
    X(T, bytes, int64_t, I64, PLAIN, 0, "B", "size") \
    RS_GRAPH_COLUMNS(X, T)

#define RS_COLUMNS_cuda_calls(X, T) \
    RS_SPAN_COLUMNS(X, T, "the call") \
    X(T, function, int32_t, I32, STRING, 0, "", "name of the function, without endings such as _v2 or _ptsz") \
    X(T, correlation, uint32_t, U32, PLAIN, 0, "", "shared with the GPU work that it caused; wraps at 2^32") \
    RS_THREAD_COLUMN(X, T) \
    X(T, result, int32_t, I32, PLAIN, 0, "", "its cudaError_t or CUresult; 0 is success") \
    X(T, by_mpi, int8_t, I8, PLAIN, 0, "", "1 for a copy, fill, wait or event record that was made inside an MPI call")

#define RS_COLUMNS_synchronizations(X, T) \
    RS_SPAN_COLUMNS(X, T, "the host's call") \
    X(T, kind, int32_t, I32, STRING, 0, "", "context, stream or event if the host waited for one; 'stream on event' if a stream was told to wait; 'event record' if an event was put into a stream") \
    RS_STREAM_COLUMNS(X, T) \
    X(T, cuda_event, uint32_t, U32, PLAIN, 0, "", "id of the event, which a later one may take over; like stream, 2^32 - 1 where none applies")

#define RS_COLUMNS_nvtx(X, T) \
    RS_SPAN_COLUMNS(X, T, "the range") \
    X(T, name, int32_t, I32, STRING, 0, "", "its message") \
    X(T, domain, int32_t, I32, STRING, 0, "", "its domain; empty for the default one") \
    X(T, depth, int16_t, I32, PLAIN, -1, "", "nesting level of a pushed range in its domain, from 0; -1 for a start/end range, -2 for a mark") \
    X(T, unfinished, int8_t, I8, PLAIN, 0, "", "1 if it was still open when its thread or the recording ended") \
    RS_THREAD_COLUMN(X, T)

#define RS_COLUMNS_gpu_samples(X, T) \
    RS_SPAN_COLUMNS(X, T, "the reading") \
    X(T, gpu, int16_t, I32, GPU, -1, "", "row in /gpus") \
    X(T, sm_clock, int32_t, I32, PLAIN, -1, "MHz", "clock of the multiprocessors, or -1") \
    X(T, memory_clock, int32_t, I32, PLAIN, -1, "MHz", "clock of the memory, or -1") \
    X(T, temperature, int32_t, I32, PLAIN, -1, "C", "of the die, or -1") \
    X(T, throttle_reasons, int64_t, I64, PLAIN, -1, "", "-1, or the sum of NVML's bits, such as: 1 idle, 2 clock setting, 4 power cap, 8 hardware slowdown, 32 and 64 heat, 128 power brake")

#define RS_COLUMNS_windows(X, T) \
    RS_SPAN_COLUMNS(X, T, "the window") \
    X(T, opened_by, int8_t, I8, PLAIN, 0, "", "0 the start of the recording, 1 the clock, 2 the count of launches, 3 the program, 4 rankscope ctl or an alarm") \
    X(T, closed_by, int8_t, I8, PLAIN, 0, "", "likewise; 0 is the end of the recording")

#define RS_COLUMNS_counters(X, T) \
    RS_SPAN_COLUMNS(X, T, "the measured launch") \
    X(T, name, int32_t, I32, STRING, 0, "", "the kernel's symbol") \
    X(T, correlation, uint32_t, U32, PLAIN, 0, "", "equals that of its row in /kernels") \
    X(T, metric, int32_t, I32, STRING, 0, "", "CUPTI's name of the metric; empty if this launch took a pass that is not the last") \
    X(T, value, double, F64, PLAIN, 0, "", "in the metric's unit; NaN if it has none") \
    X(T, passes, int16_t, I32, PLAIN, 1, "", "launches of this kernel that the value is put together from")

#define RS_COLUMNS_pm_samples(X, T) \
    RS_SPAN_COLUMNS(X, T, "the interval") \
    X(T, gpu, int16_t, I32, GPU, -1, "", "row in /gpus") \
    X(T, sm_active, double, F64, PLAIN, 0, "", "share of the cycles in which a multiprocessor had a warp, as a mean over them; 0 to 1") \
    X(T, read_bytes, int64_t, I64, PLAIN, 0, "B", "read from the GPU's memory") \
    X(T, written_bytes, int64_t, I64, PLAIN, 0, "B", "written to it")

#define RS_COLUMNS_pc_samples(X, T) \
    RS_SPAN_COLUMNS(X, T, "the period") \
    X(T, gpu, int16_t, I32, GPU, -1, "", "row in /gpus") \
    X(T, name, int32_t, I32, STRING, 0, "", "symbol of the kernel, or of a device function that is not inlined") \
    X(T, address, uint32_t, U32, PLAIN, 0, "B", "of the instruction, from the start of that function") \
    X(T, reason, int32_t, I32, STRING, 0, "", "why the warp did not issue, such as long_scoreboard; 'selected' if it did") \
    X(T, samples, int64_t, I64, PLAIN, 0, "", "how often it was seen there") \
    X(T, file, int32_t, I32, STRING, 0, "", "path of the source, or empty") \
    X(T, line, int32_t, I32, PLAIN, 0, "", "line in it, or 0")

#define RS_COLUMNS_nccl(X, T) \
    X(T, start, int64_t, I64, TIME, 0, "ns", "when it was called, or its graph was launched") \
    X(T, duration, int64_t, I64, DURATION, 0, "ns", "until the launch of its kernel had returned; 0 in a graph") \
    X(T, function, int32_t, I32, STRING, 0, "", "name of the function, such as ncclAllReduce") \
    X(T, event, int8_t, I8, EVENT, 0, "", "0 one-sided, 1 send, 3 receive, 4 collective") \
    X(T, flags, int8_t, I8, PLAIN, 0, "", "sum of: 4 an imported dump lists it as unfinished, 8 a collective that no member can leave before all have entered, 16 no kernel was launched for it, 32 it is one of so many that NCCL may have spread them over further kernels, 64 it is kept only for the report on a hang, and may lie outside the windows") \
    X(T, comm, int32_t, I32, COMM, -1, "", "row in /communicators, or -1") \
    X(T, sequence, int32_t, I32, PLAIN, -1, "", "number of the message among those with the same comm and tag, or of the collective on its comm; counts from 0 and wraps at 2^31") \
    X(T, bytes, int64_t, I64, PLAIN, 0, "B", "the call's count times the size of its type; -1 if an import's source lacks it") \
    X(T, peer, int32_t, I32, RANK, -1, "", "world rank of the partner or root; -1 if there is none, or it has no data") \
    X(T, tag, int32_t, I32, PLAIN, -1, "", "for a message, the sender's rank in comm times the size of comm, plus the receiver's, wrapping at 2^31; else -1") \
    X(T, correlation, uint32_t, U32, PLAIN, 0, "", "with graph_node, equals that of its row in /kernels; 0 if unknown") \
    X(T, graph_node, int64_t, I64, PLAIN, 0, "", "as in /kernels") \
    RS_THREAD_COLUMN(X, T)

#define RS_COLUMNS_frames(X, T) \
    X(T, function, int32_t, I32, STRING, 0, "", "its name, without parameters and template arguments; without a symbol, the module's name and the function's address") \
    X(T, file, int32_t, I32, STRING, 0, "", "path of the source file, or empty") \
    X(T, module, int32_t, I32, STRING, 0, "", "path of the program or library; empty for Python and for generated code") \
    X(T, line, int32_t, I32, PLAIN, 0, "", "the line that it was in, or 0") \
    X(T, caller, int32_t, I32, FRAME, -1, "", "an earlier row, or -1 for the outermost")

#define RS_COLUMNS_stacks(X, T) \
    RS_SPAN_COLUMNS(X, T, "the sample") \
    X(T, frame, int32_t, I32, FRAME, -1, "", "the innermost, as a row in /frames") \
    X(T, weight, int32_t, I32, PLAIN, 0, "us", "the time that it stands for; 0 for the last stack of a process that was killed outside a window") \
    X(T, flags, int8_t, I8, PLAIN, 0, "", "sum of: 1 the thread was blocked, 2 Python's garbage collector was running, 4 the first argument of its system call was a pipe, socket or device") \
    RS_THREAD_COLUMN(X, T)

#define RS_COLUMNS_cpu_use(X, T) \
    RS_SPAN_COLUMNS(X, T, "the interval") \
    X(T, running, int64_t, I64, PLAIN, 0, "ns", "the thread's time on a core; 0 if the kernel does not tell") \
    X(T, queued, int64_t, I64, PLAIN, 0, "ns", "the time that it was ready and waited for a core; likewise") \
    X(T, process, int64_t, I64, PLAIN, 0, "ns", "the CPU time of its process, without the thread that writes the spool") \
    X(T, preemptions, int64_t, I64, PLAIN, 0, "", "how often it had to give up its core") \
    X(T, cores, int32_t, I32, STRING, 0, "", "those that it is bound to, such as 0-3,8") \
    X(T, usable_cores, int32_t, I32, STRING, 0, "", "those that it could be bound to, or empty") \
    X(T, gpu_cores, int32_t, I32, STRING, 0, "", "those nearest to the process's GPUs; empty if unknown, or if they differ")

#define RS_COLUMNS_sums(X, T) \
    RS_SPAN_COLUMNS(X, T, "the interval") \
    X(T, mpi, int64_t, I64, PLAIN, 0, "ns", "time in MPI, of the thread with the most calls") \
    X(T, gpu_waiting, int64_t, I64, PLAIN, 0, "ns", "in a job with NCCL, the time that the stream of its kernels spent in NCCL's kernels, in graphs that hold such, or waiting for other streams; from a sample, and not measured inside windows") \
    X(T, kernels, int64_t, I64, PLAIN, 0, "ns", "time in other kernels and graphs; likewise") \
    X(T, cuda, int64_t, I64, PLAIN, 0, "ns", "time in CUDA's launches, copies and waits") \
    X(T, queued, int64_t, I64, PLAIN, 0, "ns", "as in /cpu_use") \
    X(T, calls_made, int64_t, I64, PLAIN, 0, "", "MPI calls other than polls, and NCCL operations") \
    X(T, launches, int64_t, I64, PLAIN, 0, "", "of kernels and graphs") \
    X(T, gpu, int16_t, I32, GPU, -1, "", "the first that it used, as a row in /gpus; or -1") \
    X(T, sm_clock, int32_t, I32, PLAIN, -1, "MHz", "the last reading of that one's clock, or -1") \
    X(T, throttle_reasons, int64_t, I64, PLAIN, 0, "", "all that were read, as in /gpu_samples")

#define RS_COLUMNS_alarms(X, T) \
    RS_SPAN_COLUMNS(X, T, "the message") \
    X(T, alarm, int32_t, I32, PLAIN, 0, "", "its number, from 1") \
    X(T, is_over, int8_t, I8, PLAIN, 0, "", "1 if this is the message that it is over") \
    X(T, late_rank, int32_t, I32, PLAIN, -1, "", "one of the first 64 ranks that it names, or -1") \
    X(T, cause, int32_t, I32, STRING, 0, "", "as in the report, or hang") \
    X(T, age, int64_t, I64, PLAIN, 0, "ns", "how long before the message the trouble began") \
    X(T, lasted, int64_t, I64, PLAIN, 0, "ns", "for how much of that time it had been seen") \
    X(T, loss, double, F64, PLAIN, 0, "", "the share of the time that the job was losing") \
    X(T, text, int32_t, I32, STRING, 0, "", "the message")

/* clang-format on */
