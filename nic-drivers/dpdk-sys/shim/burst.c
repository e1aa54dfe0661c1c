/* The data path. DPDK's is inline C, so each call here moves a whole burst. */
#include "shim.h"

#include <rte_ip.h>

_Static_assert(MUSLIN_MAX_QUEUES <= RTE_MAX_LCORE, "each queue needs a cache of the pool");

struct muslin_port muslin_ports[RTE_MAX_ETHPORTS];

static inline void advance_epoch(const struct muslin_queue *q)
{
	atomic_uint *epoch = &muslin_ports[q->port].epochs[q->queue].value;

	/* memif.c supplies the processor's half of the barrier. */
	atomic_signal_fence(memory_order_seq_cst);
	atomic_store_explicit(epoch, atomic_load_explicit(epoch, memory_order_relaxed) + 1,
			      memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
}

/*
 * A mempool keeps a cache for each lcore, and none for threads that the EAL does not know. A
 * queue has one user at a time, so on a private pool that thread poses, for the call, as the lcore
 * of the queue's number. The cache then follows the queue, and drivers find it too.
 */
static inline unsigned enter(const struct muslin_queue *q, unsigned *lcore)
{
	unsigned own = *lcore;

	if (q->private_pool) {
		*lcore = q->queue;
		advance_epoch(q);
	}
	return own;
}

static inline void leave(const struct muslin_queue *q, unsigned *lcore, unsigned own)
{
	if (q->private_pool) {
		advance_epoch(q);
		*lcore = own;
	}
}

/* Holds from when it is asked, after `enter`, until `leave`. */
static inline bool is_running(const struct muslin_queue *q)
{
	struct muslin_port *port = &muslin_ports[q->port];
	struct rte_eth_link link;

	if (!q->private_pool)
		return true;
	if (!atomic_load_explicit(&port->running, memory_order_acquire))
		return false;
	return !port->is_memif || (rte_eth_link_get_nowait(q->port, &link) == 0 && link.link_status);
}

uint16_t muslin_receive(const struct muslin_queue *q, struct rte_mbuf **mbufs,
			struct muslin_view *views, uint16_t spent)
{
	unsigned *lcore = &RTE_PER_LCORE(_lcore_id), own = enter(q, lcore);

	if (spent)
		rte_pktmbuf_free_bulk(mbufs, spent);
	uint16_t count = is_running(q) ? rte_eth_rx_burst(q->port, q->queue, mbufs, MUSLIN_BURST) : 0;
	leave(q, lcore, own);

	for (uint16_t i = 0; i < count; i++) {
		const struct rte_mbuf *m = mbufs[i];
		/* Some drivers pass on whatever length the device or the memif peer wrote. */
		uint16_t room = m->buf_len > m->data_off ? m->buf_len - m->data_off : 0;

		views[i] = (struct muslin_view){
			.data = rte_pktmbuf_mtod(m, uint8_t *),
			.len = RTE_MIN(m->data_len, room),
			.checksum_verified = (m->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) ==
					     RTE_MBUF_F_RX_L4_CKSUM_GOOD,
			.chained = m->nb_segs > 1,
		};
		rte_prefetch0(views[i].data);
	}
	return count;
}

uint16_t muslin_allocate(const struct muslin_queue *q, struct rte_mbuf **mbufs,
			 struct muslin_view *views, uint16_t count)
{
	unsigned *lcore = &RTE_PER_LCORE(_lcore_id), own = enter(q, lcore);

	while (count && rte_pktmbuf_alloc_bulk(q->pool, mbufs, count) != 0)
		count /= 2;
	leave(q, lcore, own);

	for (uint16_t i = 0; i < count; i++)
		views[i].data = rte_pktmbuf_mtod(mbufs[i], uint8_t *);
	return count;
}

uint16_t muslin_send(const struct muslin_queue *q, struct rte_mbuf **mbufs,
		     const struct muslin_view *views, uint16_t count)
{
	for (uint16_t i = 0; i < count; i++) {
		struct rte_mbuf *m = mbufs[i];

		m->pkt_len = m->data_len = views[i].len;
		if (views[i].ip_offset) {
			m->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
			m->l2_len = views[i].ip_offset;
			m->l3_len = sizeof(struct rte_ipv4_hdr);
		}
	}

	unsigned *lcore = &RTE_PER_LCORE(_lcore_id), own = enter(q, lcore);
	uint16_t sent = is_running(q) ? rte_eth_tx_burst(q->port, q->queue, mbufs, count) : 0;

	leave(q, lcore, own);
	return sent;
}

void muslin_free(const struct muslin_queue *q, struct rte_mbuf **mbufs, uint16_t count)
{
	unsigned *lcore = &RTE_PER_LCORE(_lcore_id), own = enter(q, lcore);

	rte_pktmbuf_free_bulk(mbufs, count);
	leave(q, lcore, own);
}
