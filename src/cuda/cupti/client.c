#include "cuda/cupti/client.h"

#include <pthread.h>

_Atomic enum rs_client_phase rs_client_phase;

static struct {
    pthread_mutex_t lock; /* never awaited in a callback, nor held while waiting for one */
    CUpti_CallbackFunc handler;
    CUpti_SubscriberHandle _Atomic subscriber;
    bool is_needed;
} client = {.lock = PTHREAD_MUTEX_INITIALIZER};

void rs_client_prepare(CUpti_CallbackFunc handler) {
    client.handler = handler;
}

static rs_status subscribe(bool is_needed) {
    pthread_mutex_lock(&client.lock);
    client.is_needed |= is_needed;
    CUpti_SubscriberHandle subscriber = client.subscriber;
    CUptiResult result = subscriber || rs_client_phase != RS_CLIENT_ATTACHED
                             ? CUPTI_SUCCESS
                             : rs_cuda.cuptiSubscribe(&subscriber, client.handler, NULL);
    client.subscriber = result == CUPTI_SUCCESS ? subscriber : NULL;
    pthread_mutex_unlock(&client.lock);
    return rs_cupti_check(result, "call us back");
}

rs_status rs_client_subscribe(void) {
    return subscribe(true);
}

rs_status rs_client_subscribe_for_now(void) {
    return subscribe(false);
}

bool rs_client_release(void) {
    pthread_mutex_lock(&client.lock);
    bool is_spare = client.subscriber && !client.is_needed && rs_client_phase == RS_CLIENT_ATTACHED;
    if (is_spare)
        rs_cuda.cuptiUnsubscribe(atomic_exchange(&client.subscriber, NULL));
    pthread_mutex_unlock(&client.lock);
    return is_spare;
}

bool rs_client_has_subscribed(void) {
    return client.subscriber != NULL;
}

bool rs_client_try_lock(void) {
    return pthread_mutex_trylock(&client.lock) == 0;
}

/* A CUPTI that is newer than the driver names calls which that lacks, and refuses them. */
rs_status rs_client_switch(bool on, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    CUptiResult result = rs_client_phase == RS_CLIENT_ATTACHED
                             ? rs_cuda.cuptiEnableCallback(on, client.subscriber, domain, id)
                             : CUPTI_SUCCESS;
    return result == CUPTI_ERROR_INVALID_PARAMETER && client.subscriber
               ? RS_OK
               : rs_cupti_check(result, "call us back");
}

void rs_client_unlock(void) {
    pthread_mutex_unlock(&client.lock);
}

rs_status rs_client_enable(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    pthread_mutex_lock(&client.lock);
    rs_status status = rs_client_switch(true, domain, id);
    rs_client_unlock();
    return status;
}

void rs_client_unsubscribe(void) {
    pthread_mutex_lock(&client.lock);
    if (client.subscriber)
        rs_cuda.cuptiUnsubscribe(client.subscriber);
    rs_client_unlock();
}
