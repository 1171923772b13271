#include "format/cuda_calls.h"

#include "base/numbers.h"
#include "base/text.h"

bool rs_is_recorded_cuda_call(const char *stem) {
    static const char *const stems[] = {"Launch",
                                        "GraphLaunch",
                                        "Memcpy",
                                        "Memset",
                                        "CtxSynchronize",
                                        "DeviceSynchronize",
                                        "EventSynchronize",
                                        "StreamSynchronize",
                                        "ThreadSynchronize",
                                        "StreamWaitEvent",
                                        "EventRecord",
                                        "StreamBeginCapture",
                                        "StreamEndCapture",
                                        "Malloc",
                                        "Free",
                                        "HostAlloc",
                                        "HostRegister",
                                        "HostUnregister",
                                        "MemAlloc",
                                        "MemFree",
                                        "MemHostAlloc",
                                        "MemHostRegister",
                                        "MemHostUnregister",
                                        "MemCreate",
                                        "MemRelease",
                                        "MemMap",
                                        "MemUnmap"};
    return rs_text_begins_with_any(stem, stems, RS_COUNT_OF(stems));
}
