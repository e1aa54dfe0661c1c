/*
 * Keeps the tap driver's signal away from the application.
 *
 * The driver reads a queue only after a real-time signal has told it of a frame, and has the
 * kernel send that to the whole process, where it would interrupt any thread's system call.
 */
#include "shim.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The one thread that takes the signal, which is the same for every tap. */
static struct {
	pid_t id;
	int signal;
	sem_t started;
} sink;

static void *take_signals(void *unused __rte_unused)
{
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, sink.signal);
	sink.id = gettid();
	sem_post(&sink.started);
	for (;;)
		sigsuspend(&others);
	return NULL;
}

static int start_sink(int signal)
{
	sigset_t all, own;
	pthread_t thread;

	sink.signal = signal;
	sem_init(&sink.started, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &own);
	int error = pthread_create(&thread, NULL, take_signals, NULL);

	if (!error) {
		pthread_setname_np(thread, "muslin-tap");
		pthread_detach(thread);
		sem_wait(&sink.started);
	}
	pthread_sigmask(SIG_SETMASK, &own, NULL);
	return -error;
}

/* Whether `entry` of /proc/self/fd is a queue of the tap `name` that raises a signal. */
static bool is_signalling_queue(DIR *descriptors, const char *entry, const char *name)
{
	char target[32] = "";
	struct ifreq tap;
	int fd = atoi(entry);

	return readlinkat(dirfd(descriptors), entry, target, sizeof(target) - 1) > 0 &&
	       !strcmp(target, "/dev/net/tun") && ioctl(fd, TUNGETIFF, &tap) == 0 &&
	       !strcmp(tap.ifr_name, name) && fcntl(fd, F_GETOWN) == getpid() &&
	       fcntl(fd, F_GETSIG) > 0;
}

int muslin_divert_tap_signal(const struct rte_eth_dev_info *info)
{
	char name[IF_NAMESIZE];
	int error = 0;

	if (strcmp(info->driver_name, "net_tap") || !if_indextoname(info->if_index, name))
		return 0;
	/* The driver does not give out its descriptors. */
	DIR *descriptors = opendir("/proc/self/fd");

	if (!descriptors)
		return -errno;
	for (struct dirent *entry; !error && (entry = readdir(descriptors));) {
		int fd = atoi(entry->d_name);

		if (!is_signalling_queue(descriptors, entry->d_name, name))
			continue;
		if (!sink.id)
			error = start_sink(fcntl(fd, F_GETSIG));
		if (!error && fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, sink.id }))
			error = -errno;
	}
	closedir(descriptors);
	return error;
}
