/* The CUPTI and driver functions that we call, opened at run time so that the process never holds
 * two CUPTIs. Set once while CUDA starts; constant after that. */
#pragma once

#include "base/status.h"

#include <cupti.h>
#include <cupti_pcsampling.h>
#include <stdbool.h>

#define RS_CUPTI_FUNCTIONS(X) \
    X(cuptiGetVersion) \
    X(cuptiGetResultString) \
    X(cuptiGetCallbackName) \
    X(cuptiGetTimestamp) \
    X(cuptiSetThreadIdType) \
    X(cuptiActivitySetAttribute) \
    X(cuptiActivityRegisterCallbacks) \
    X(cuptiActivityEnable) \
    X(cuptiActivityDisable) \
    X(cuptiActivityFlushAll) \
    X(cuptiActivityGetNextRecord) \
    X(cuptiActivityGetNumDroppedRecords) \
    X(cuptiSubscribe) \
    X(cuptiUnsubscribe) \
    X(cuptiEnableCallback) \
    X(cuptiGetContextId) \
    X(cuptiGetStreamIdEx) \
    X(cuptiGetGraphNodeId) \
    X(cuptiPCSamplingEnable) \
    X(cuptiPCSamplingDisable) \
    X(cuptiPCSamplingStart) \
    X(cuptiPCSamplingStop) \
    X(cuptiPCSamplingGetNumStallReasons) \
    X(cuptiPCSamplingGetStallReasons) \
    X(cuptiPCSamplingSetConfigurationAttribute) \
    X(cuptiPCSamplingGetData) \
    X(cuptiGetCubinCrc) \
    X(cuptiGetSassToSourceCorrelation)

#define RS_DRIVER_FUNCTIONS(X) \
    X(cuDriverGetVersion) \
    X(cuDeviceGet) \
    X(cuDeviceGetCount) \
    X(cuDeviceGetUuid_v2) \
    X(cuDeviceGetName) \
    X(cuDeviceGetPCIBusId) \
    X(cuCtxGetDevice) \
    X(cuCtxGetCurrent) \
    X(cuCtxGetId) \
    X(cuStreamGetCtx) \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuCtxPushCurrent_v2) \
    X(cuCtxPopCurrent_v2) \
    X(cuStreamQuery) \
    X(cuEventCreate) \
    X(cuEventRecord) \
    X(cuEventElapsedTime) \
    X(cuStreamIsCapturing) \
    X(cuEventQuery) \
    X(cuEventDestroy_v2) \
    X(cuPointerGetAttributes)

/* CUPTI's version numbers. From 13.0 on they are 130000 and up. */
enum {
    RS_CUPTI_12_0 = 18,
    RS_CUPTI_12_8 = 26,
    RS_CUPTI_12_9 = 27,
    RS_CUPTI_13_0_1 = 130001,
    RS_CUPTI_13_3 = 130300
};

#define RS_CUPTI_TOO_OLD \
    "this CUPTI is too old for it; name one from CUDA 12.8 or later with --cupti"

typedef CUptiResult rs_call_switch(CUpti_CallbackId id, uint8_t on);

struct rs_cuda {
    void *driver, *cupti; /* from dlopen */
#define RS_DECLARE_POINTER(name) __typeof__(name) *(name);
    RS_CUPTI_FUNCTIONS(RS_DECLARE_POINTER)
    RS_DRIVER_FUNCTIONS(RS_DECLARE_POINTER)
    rs_call_switch *cuptiActivityEnableDriverApi, *cuptiActivityEnableRuntimeApi; /* or NULL */
    __typeof__(cuptiActivityConfigureUnifiedMemoryCounter) *configure_migrations; /* or NULL */
    CUresult (*record_context)(CUcontext context, CUevent event);                 /* or NULL */
    bool times_events; /* always, on the GPU, which can make streams wait for each other */
    uint32_t version;
};

extern struct rs_cuda rs_cuda;

/* Takes the process's CUPTI, else `preferred` (which may be NULL), else the toolkit's. */
rs_status rs_cuda_open(const char *preferred);

/* The same without a driver, for one of that version. */
rs_status rs_cupti_open(const char *preferred, int driver_version);

/* Where the counters are denied or busy, the failure has the remedy. */
rs_status rs_cupti_check(CUptiResult result, const char *action);
