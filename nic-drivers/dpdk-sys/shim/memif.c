/*
 * Makes it safe for a memif's peer to leave.
 *
 * The driver handles that on the EAL's interrupt thread: it marks the port disconnected and
 * unmaps the rings, with no regard for a burst or a close that another thread has under way.
 * A burst also finds its ring before it looks at that mark, so one that began without a peer could
 * go on with the next peer's mark and the last one's ring. None begins while the link is down.
 */
#include "shim.h"

#include <dlfcn.h>
#include <linux/membarrier.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rte_alarm.h>
#include <rte_interrupts.h>

void muslin_wait_for_bursts(void)
{
	/* A barrier on every running thread, so that bursts need none of their own. */
	syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
	for (int port = 0; port < RTE_MAX_ETHPORTS; port++) {
		for (int queue = 0; queue < MUSLIN_MAX_QUEUES; queue++) {
			atomic_uint *epoch = &muslin_ports[port].epochs[queue].value;
			unsigned seen = atomic_load(epoch);

			while (seen % 2 && atomic_load(epoch) == seen)
				usleep(50);
		}
	}
}

/*
 * The driver has no hook between the mark and the unmapping, but it makes this call there. The
 * shim comes before the EAL in the drivers' search order, so they reach the EAL's through this one.
 */
int rte_intr_callback_unregister(const struct rte_intr_handle *handle, rte_intr_callback_fn callback,
				 void *argument)
{
	__typeof__(&rte_intr_callback_unregister) next = dlsym(RTLD_NEXT, __func__);

	if (rte_thread_is_intr())
		muslin_wait_for_bursts();
	return next(handle, callback, argument);
}

struct errand {
	int (*job)(uint16_t);
	uint16_t port;
	struct muslin_log *log;
	int result;
	sem_t done;
};

static void run_errand(void *argument)
{
	struct errand *errand = argument;

	muslin_capture = errand->log;
	errand->result = errand->job(errand->port);
	muslin_capture = NULL;
	sem_post(&errand->done);
}

int muslin_run_serialised(int (*job)(uint16_t), uint16_t port)
{
	struct errand errand = { .job = job, .port = port, .log = muslin_capture };
	struct rte_eth_dev_info info;
	int error = rte_eth_dev_info_get(port, &info);

	if (error)
		return error;
	muslin_ports[port].is_memif = !strcmp(info.driver_name, "net_memif");
	/* Other drivers may wait for the interrupt thread, and must not run on it. */
	if (!muslin_ports[port].is_memif)
		return job(port);

	sem_init(&errand.done, 0, 0);
	error = rte_eal_alarm_set(1, run_errand, &errand);
	while (!error && sem_wait(&errand.done))
		; /* A signal interrupted the wait. */
	sem_destroy(&errand.done);
	return error ? error : errand.result;
}
