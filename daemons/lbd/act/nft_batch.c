// SPDX-License-Identifier: BSD-2-Clause
#include "act/nft_batch.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/xfrm.h>

/* Any rule fits in the room that is left when a list of elements is broken off. */
#define MESSAGE_BYTES 32768
#define ELEMENTS_BYTES (MESSAGE_BYTES - 1024)

struct number {
	int type;
	uint32_t value;
};

/* The arguments are struct number. */
#define NUMBERS(...) ((const struct number[]){ __VA_ARGS__, {} })

static void put_numbers(struct nft_batch *batch, const struct number *numbers)
{
	for (; numbers && numbers->type; numbers++)
		nla_put_u32(batch->message, numbers->type, htonl(numbers->value));
}

static void put_value(struct nft_batch *batch, int type, const void *value, uint32_t bytes)
{
	struct nlattr *nest = nla_nest_start(batch->message, type | NLA_F_NESTED);

	nla_put(batch->message, NFTA_DATA_VALUE, (int)bytes, value);
	nla_nest_end(batch->message, nest);
}

static void end_message(struct nft_batch *batch)
{
	struct nlmsghdr *header = nlmsg_hdr(batch->message);

	if (batch->list)
		nla_nest_end(batch->message, TAKE(batch->list));
	if (header->nlmsg_type)
		fwrite(header, NLMSG_ALIGN(header->nlmsg_len), 1, batch->out);
	*header = (struct nlmsghdr){ .nlmsg_len = NLMSG_HDRLEN };
}

static void begin_message(struct nft_batch *batch, int type, int flags, struct nfgenmsg header)
{
	end_message(batch);
	nlmsg_hdr(batch->message)->nlmsg_type = type;
	nlmsg_hdr(batch->message)->nlmsg_flags = NLM_F_REQUEST | flags;
	nlmsg_append(batch->message, &header, sizeof(header), NLMSG_ALIGNTO);
}

static void put_bound(struct nft_batch *batch, int type)
{
	begin_message(batch, type, 0, (struct nfgenmsg){ .res_id = htons(NFNL_SUBSYS_NFTABLES) });
}

/* Every kind of message names its table in the same attribute. */
static void begin_change(struct nft_batch *batch, enum nf_tables_msg_types type, int flags)
{
	begin_message(batch, NFNL_SUBSYS_NFTABLES << 8 | type, flags,
		      (struct nfgenmsg){ .nfgen_family = batch->family });
	nla_put_string(batch->message, NFTA_TABLE_NAME, batch->table);
}

int nft_batch_begin(struct nft_batch *batch, const char *table)
{
	*batch = (struct nft_batch){ table, .message = nlmsg_alloc_size(MESSAGE_BYTES) };
	batch->out = open_memstream(&batch->bytes, &batch->size);
	if (!batch->message || !batch->out)
		return -ENOMEM;
	put_bound(batch, NFNL_MSG_BATCH_BEGIN);
	return 0;
}

int nft_batch_finish(struct nft_batch *batch)
{
	put_bound(batch, NFNL_MSG_BATCH_END);
	end_message(batch);

	bool failed = batch->failed || ferror(batch->out);

	return fclose(TAKE(batch->out)) || failed ? -ENOMEM : 0;
}

void nft_batch_clear(struct nft_batch *batch)
{
	if (batch->out)
		fclose(batch->out);
	nlmsg_free(batch->message);
	free(batch->bytes);
}

void nft_add_table(struct nft_batch *batch)
{
	begin_change(batch, NFT_MSG_NEWTABLE, NLM_F_CREATE);
}

void nft_delete_table(struct nft_batch *batch)
{
	nft_add_table(batch);
	begin_change(batch, NFT_MSG_DELTABLE, 0);
}

void nft_add_set(struct nft_batch *batch, const char *name, uint32_t type, uint32_t key_bytes)
{
	snprintf(batch->set, sizeof(batch->set), "%s", name);
	begin_change(batch, NFT_MSG_NEWSET, NLM_F_CREATE);
	nla_put_string(batch->message, NFTA_SET_NAME, name);
	put_numbers(batch, NUMBERS({ NFTA_SET_KEY_TYPE, type }, { NFTA_SET_KEY_LEN, key_bytes },
				   { NFTA_SET_ID, ++batch->sets }));
}

void nft_allow_intervals(struct nft_batch *batch, const uint32_t *part_bytes, size_t count)
{
	put_numbers(batch, NUMBERS({ NFTA_SET_FLAGS, NFT_SET_INTERVAL | NFT_SET_CONCAT }));

	struct nlattr *description = nla_nest_start(batch->message, NFTA_SET_DESC | NLA_F_NESTED);
	struct nlattr *parts = nla_nest_start(batch->message, NFTA_SET_DESC_CONCAT | NLA_F_NESTED);

	for (size_t i = 0; i < count; i++) {
		struct nlattr *part = nla_nest_start(batch->message, NFTA_LIST_ELEM | NLA_F_NESTED);

		put_numbers(batch, NUMBERS({ NFTA_SET_FIELD_LEN, part_bytes[i] }));
		nla_nest_end(batch->message, part);
	}
	nla_nest_end(batch->message, parts);
	nla_nest_end(batch->message, description);
}

void nft_add_element(struct nft_batch *batch, const void *key, const void *last, uint32_t key_bytes)
{
	if (!batch->list || nlmsg_hdr(batch->message)->nlmsg_len > ELEMENTS_BYTES) {
		begin_change(batch, NFT_MSG_NEWSETELEM, NLM_F_CREATE);
		nla_put_string(batch->message, NFTA_SET_ELEM_LIST_SET, batch->set);
		batch->list =
			nla_nest_start(batch->message, NFTA_SET_ELEM_LIST_ELEMENTS | NLA_F_NESTED);
	}

	struct nlattr *element = nla_nest_start(batch->message, NFTA_LIST_ELEM | NLA_F_NESTED);

	put_value(batch, NFTA_SET_ELEM_KEY, key, key_bytes);
	if (last)
		put_value(batch, NFTA_SET_ELEM_KEY_END, last, key_bytes);
	nla_nest_end(batch->message, element);
}

void nft_add_plain_chain(struct nft_batch *batch, const char *name)
{
	batch->chain = name;
	begin_change(batch, NFT_MSG_NEWCHAIN, NLM_F_CREATE);
	nla_put_string(batch->message, NFTA_CHAIN_NAME, name);
}

static void add_base_chain(struct nft_batch *batch, const char *name, const char *type,
			   uint32_t hook, int32_t priority)
{
	nft_add_plain_chain(batch, name);
	nla_put_string(batch->message, NFTA_CHAIN_TYPE, type);
	batch->list = nla_nest_start(batch->message, NFTA_CHAIN_HOOK | NLA_F_NESTED);
	put_numbers(batch, NUMBERS({ NFTA_HOOK_HOOKNUM, hook }, { NFTA_HOOK_PRIORITY, priority }));
}

void nft_add_chain(struct nft_batch *batch, const char *name, uint32_t hook, int32_t priority)
{
	add_base_chain(batch, name, "filter", hook, priority);
}

void nft_add_route_chain(struct nft_batch *batch, const char *name, int32_t priority)
{
	add_base_chain(batch, name, "route", NF_INET_LOCAL_OUT, priority);
}

void nft_add_rule(struct nft_batch *batch)
{
	begin_change(batch, NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
	nla_put_string(batch->message, NFTA_RULE_CHAIN, batch->chain);
	batch->list = nla_nest_start(batch->message, NFTA_RULE_EXPRESSIONS | NLA_F_NESTED);
}

struct expression {
	struct nlattr *element, *data;
};

static struct expression begin_expression(struct nft_batch *batch, const char *name,
					  const struct number *numbers)
{
	struct expression expression;

	expression.element = nla_nest_start(batch->message, NFTA_LIST_ELEM | NLA_F_NESTED);
	nla_put_string(batch->message, NFTA_EXPR_NAME, name);
	expression.data = nla_nest_start(batch->message, NFTA_EXPR_DATA | NLA_F_NESTED);
	put_numbers(batch, numbers);
	return expression;
}

static void end_expression(struct nft_batch *batch, struct expression expression)
{
	nla_nest_end(batch->message, expression.data);
	nla_nest_end(batch->message, expression.element);
}

static void put_expression(struct nft_batch *batch, const char *name, const struct number *numbers)
{
	end_expression(batch, begin_expression(batch, name, numbers));
}

void nft_load_meta(struct nft_batch *batch, int word, uint32_t key)
{
	put_expression(batch, "meta",
		       NUMBERS({ NFTA_META_KEY, key }, { NFTA_META_DREG, NFT_REG32_00 + word }));
}

void nft_load_payload(struct nft_batch *batch, int word, uint32_t base, uint32_t offset,
		      uint32_t bytes)
{
	put_expression(batch, "payload",
		       NUMBERS({ NFTA_PAYLOAD_DREG, NFT_REG32_00 + word },
			       { NFTA_PAYLOAD_BASE, base }, { NFTA_PAYLOAD_OFFSET, offset },
			       { NFTA_PAYLOAD_LEN, bytes }));
}

void nft_load_value(struct nft_batch *batch, int word, const void *value, uint32_t bytes)
{
	struct expression expression = begin_expression(
		batch, "immediate", NUMBERS({ NFTA_IMMEDIATE_DREG, NFT_REG32_00 + word }));

	put_value(batch, NFTA_IMMEDIATE_DATA, value, bytes);
	end_expression(batch, expression);
}

void nft_load_ifindex(struct nft_batch *batch, int word, int ifindex)
{
	put_expression(batch, "numgen",
		       NUMBERS({ NFTA_NG_DREG, NFT_REG32_00 + word }, { NFTA_NG_MODULUS, 1 },
			       { NFTA_NG_TYPE, NFT_NG_RANDOM }, { NFTA_NG_OFFSET, ifindex }));
}

void nft_load_conntrack(struct nft_batch *batch, enum nft_ct_keys key)
{
	put_expression(batch, "ct", NUMBERS({ NFTA_CT_KEY, key }, { NFTA_CT_DREG, NFT_REG32_00 }));
}

void nft_load_ipsec(struct nft_batch *batch, enum nft_xfrm_keys key)
{
	struct expression expression = begin_expression(
		batch, "xfrm", NUMBERS({ NFTA_XFRM_KEY, key }, { NFTA_XFRM_DREG, NFT_REG32_00 }));

	nla_put_u8(batch->message, NFTA_XFRM_DIR, XFRM_POLICY_IN);
	end_expression(batch, expression);
}

void nft_bitwise(struct nft_batch *batch, const void *mask, const void *flip, uint32_t bytes)
{
	struct expression expression = begin_expression(batch, "bitwise",
							NUMBERS({ NFTA_BITWISE_SREG, NFT_REG32_00 },
								{ NFTA_BITWISE_DREG, NFT_REG32_00 },
								{ NFTA_BITWISE_LEN, bytes }));

	put_value(batch, NFTA_BITWISE_MASK, mask, bytes);
	put_value(batch, NFTA_BITWISE_XOR, flip, bytes);
	end_expression(batch, expression);
}

static void compare(struct nft_batch *batch, enum nft_cmp_ops op, const void *value, uint32_t bytes)
{
	struct expression expression = begin_expression(
		batch, "cmp", NUMBERS({ NFTA_CMP_SREG, NFT_REG32_00 }, { NFTA_CMP_OP, op }));

	put_value(batch, NFTA_CMP_DATA, value, bytes);
	end_expression(batch, expression);
}

void nft_if_equal(struct nft_batch *batch, const void *value, uint32_t bytes)
{
	compare(batch, NFT_CMP_EQ, value, bytes);
}

void nft_unless_equal(struct nft_batch *batch, const void *value, uint32_t bytes)
{
	compare(batch, NFT_CMP_NEQ, value, bytes);
}

void nft_if_port_within(struct nft_batch *batch, uint16_t first, uint16_t last)
{
	compare(batch, NFT_CMP_GTE, &(uint16_t){ htons(first) }, sizeof(first));
	compare(batch, NFT_CMP_LTE, &(uint16_t){ htons(last) }, sizeof(last));
}

/* The comparison always holds. nft(8) could not read the rule back without one. */
void nft_if_socket(struct nft_batch *batch)
{
	put_expression(batch, "socket",
		       NUMBERS({ NFTA_SOCKET_KEY, NFT_SOCKET_TRANSPARENT },
			       { NFTA_SOCKET_DREG, NFT_REG32_00 }));
	compare(batch, NFT_CMP_LTE, &(uint8_t){ 1 }, sizeof(uint8_t));
}

void nft_if_in_set(struct nft_batch *batch, const char *name)
{
	struct expression expression =
		begin_expression(batch, "lookup", NUMBERS({ NFTA_LOOKUP_SREG, NFT_REG32_00 }));

	nla_put_string(batch->message, NFTA_LOOKUP_SET, name);
	end_expression(batch, expression);
}

void nft_store_meta(struct nft_batch *batch, uint32_t key)
{
	put_expression(batch, "meta",
		       NUMBERS({ NFTA_META_KEY, key }, { NFTA_META_SREG, NFT_REG32_00 }));
}

void nft_store_transport(struct nft_batch *batch, uint32_t offset, const void *value,
			 uint32_t bytes)
{
	nft_load_value(batch, 0, value, bytes);
	put_expression(batch, "payload",
		       NUMBERS({ NFTA_PAYLOAD_SREG, NFT_REG32_00 },
			       { NFTA_PAYLOAD_BASE, NFT_PAYLOAD_TRANSPORT_HEADER },
			       { NFTA_PAYLOAD_OFFSET, offset }, { NFTA_PAYLOAD_LEN, bytes }));
}

void nft_store_zone(struct nft_batch *batch)
{
	put_expression(batch, "ct",
		       NUMBERS({ NFTA_CT_KEY, NFT_CT_ZONE }, { NFTA_CT_SREG, NFT_REG32_00 }));
}

void nft_tproxy(struct nft_batch *batch)
{
	put_expression(batch, "tproxy",
		       NUMBERS({ NFTA_TPROXY_FAMILY, batch->family },
			       { NFTA_TPROXY_REG_PORT, NFT_REG32_00 }));
}

void nft_duplicate(struct nft_batch *batch, int device_word)
{
	put_expression(batch, "dup",
		       NUMBERS({ NFTA_DUP_SREG_ADDR, NFT_REG32_00 },
			       { NFTA_DUP_SREG_DEV, NFT_REG32_00 + device_word }));
}

void nft_count(struct nft_batch *batch)
{
	put_expression(batch, "counter", NULL);
}

static void put_verdict(struct nft_batch *batch, uint32_t code, const char *chain)
{
	struct expression expression = begin_expression(
		batch, "immediate", NUMBERS({ NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT }));
	struct nlattr *data = nla_nest_start(batch->message, NFTA_IMMEDIATE_DATA | NLA_F_NESTED);
	struct nlattr *verdict = nla_nest_start(batch->message, NFTA_DATA_VERDICT | NLA_F_NESTED);

	put_numbers(batch, NUMBERS({ NFTA_VERDICT_CODE, code }));
	if (chain)
		nla_put_string(batch->message, NFTA_VERDICT_CHAIN, chain);
	nla_nest_end(batch->message, verdict);
	nla_nest_end(batch->message, data);
	end_expression(batch, expression);
}

void nft_jump(struct nft_batch *batch, const char *chain)
{
	put_verdict(batch, NFT_JUMP, chain);
}

void nft_verdict(struct nft_batch *batch, uint32_t code)
{
	put_verdict(batch, code, NULL);
}
