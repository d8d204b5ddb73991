// SPDX-License-Identifier: BSD-2-Clause
#include "observe/snmp/codec.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include <net-snmp/library/lcd_time.h>

#include "common/config/units.h"

static const int auth_types[] = {
	[LOAD_AUTH_SHA] = NETSNMP_USMAUTH_HMACSHA1,
	[LOAD_AUTH_SHA224] = NETSNMP_USMAUTH_HMAC128SHA224,
	[LOAD_AUTH_SHA256] = NETSNMP_USMAUTH_HMAC192SHA256,
	[LOAD_AUTH_SHA384] = NETSNMP_USMAUTH_HMAC256SHA384,
	[LOAD_AUTH_SHA512] = NETSNMP_USMAUTH_HMAC384SHA512,
	[LOAD_AUTH_MD5] = NETSNMP_USMAUTH_HMACMD5,
};

static const int priv_types[] = {
	[LOAD_PRIV_AES] = USM_CREATE_USER_PRIV_AES,
	[LOAD_PRIV_AES192] = USM_CREATE_USER_PRIV_AES192,
	[LOAD_PRIV_AES256] = USM_CREATE_USER_PRIV_AES256,
};

bool snmp_codec_init(void)
{
	static bool done;
	uint8_t own_id[12];
	netsnmp_session session;

	if (done)
		return true;
	if (getrandom(own_id, sizeof(own_id), 0) != sizeof(own_id))
		return false;
	/* The part of init_snmp() that messages need. The rest reads files and sets the locale. */
	netsnmp_register_loghandler(NETSNMP_LOGHANDLER_NONE, LOG_DEBUG);
	snmp_sess_init(&session);
	netsnmp_ds_set_string(NETSNMP_DS_LIBRARY_ID, NETSNMP_DS_LIB_APPTYPE, "lbd");
	init_callbacks();
	init_snmpv3("lbd");
	/* Left to make its own ID, the library would look the host's name up. */
	if (set_exact_engineID(own_id, sizeof(own_id)) != SNMPERR_SUCCESS)
		return false;
	snmp_call_callbacks(SNMP_CALLBACK_LIBRARY, SNMP_CALLBACK_POST_PREMIB_READ_CONFIG, NULL);
	done = true;
	return true;
}

static bool derive_key(struct snmp_key *key, enum load_auth auth, const char *passphrase)
{
	size_t hash_length = 0;
	const oid *hash = sc_get_auth_oid(auth_types[auth], &hash_length);

	key->length = passphrase[0] ? sizeof(key->bytes) : 0;
	return !key->length ||
	       generate_Ku(hash, hash_length, (const u_char *)passphrase, strlen(passphrase),
			   key->bytes, &key->length) == SNMPERR_SUCCESS;
}

bool snmp_access_derive(struct snmp_access *access)
{
	const struct load_options *options = &access->options;

	return derive_key(&access->auth, options->auth, options->auth_passphrase) &&
	       derive_key(&access->priv, options->auth, options->priv_passphrase);
}

static int security_level(const struct snmp_access *access)
{
	if (access->priv.length)
		return SNMP_SEC_LEVEL_AUTHPRIV;
	return access->auth.length ? SNMP_SEC_LEVEL_AUTHNOPRIV : SNMP_SEC_LEVEL_NOAUTH;
}

bool snmp_codec_must_discover(const struct snmp_access *access, const struct snmp_engine *engine)
{
	return access->options.user[0] && !engine->id_length;
}

static bool localise_key(const struct usmUser *user, const struct snmp_key *key, u_char **local,
			 size_t *length)
{
	if (!key->length)
		return true;
	*length = SNMP_KEY_SIZE;
	*local = calloc(1, SNMP_KEY_SIZE);
	return *local && generate_kul(user->authProtocol, user->authProtocolLen, user->engineID,
				      user->engineIDLen, key->bytes, key->length, *local,
				      length) == SNMPERR_SUCCESS;
}

static bool fill_user(struct usmUser *user, const struct snmp_access *access,
		      const struct snmp_engine *engine)
{
	const struct load_options *options = &access->options;
	const oid *auth = sc_get_auth_oid(auth_types[options->auth], &user->authProtocolLen);
	const oid *priv = sc_get_priv_oid(priv_types[options->priv], &user->privProtocolLen);

	user->userStatus = RS_ACTIVE;
	user->name = strdup(options->user);
	user->secName = strdup(options->user);
	user->engineID = netsnmp_memdup(engine->id, engine->id_length);
	user->engineIDLen = engine->id_length;
	user->authProtocol = snmp_duplicate_objid(auth, user->authProtocolLen);
	user->privProtocol = snmp_duplicate_objid(priv, user->privProtocolLen);
	return user->name && user->secName && user->engineID && user->authProtocol &&
	       user->privProtocol &&
	       localise_key(user, &access->auth, &user->authKey, &user->authKeyLen) &&
	       localise_key(user, &access->priv, &user->privKey, &user->privKeyLen) &&
	       (!user->privKey || usm_extend_user_kul(user, SNMP_KEY_SIZE) == SNMPERR_SUCCESS);
}

/* Enters a known engine and its user in the library's tables. Without them, v3 calls fail. */
static struct usmUser *enter_engine(const struct snmp_access *access,
				    const struct snmp_engine *engine)
{
	struct usmUser *user = engine->id_length ? calloc(1, sizeof(*user)) : NULL;

	if (!user)
		return NULL;
	if (!fill_user(user, access, engine)) {
		usm_free_user(user);
		return NULL;
	}
	usm_add_user(user);
	set_enginetime(engine->id, engine->id_length, engine->boots,
		       engine->time_s + (units_now_ns() - engine->seen_ns) / NS_PER_S, TRUE);
	return user;
}

static void leave_engine(struct usmUser *user)
{
	if (!user)
		return;
	free_enginetime(user->engineID, user->engineIDLen);
	usm_remove_user(user);
	usm_free_user(user);
}

/* The library only reads what the session points to. */
static void describe_session(netsnmp_session *session, const struct snmp_access *access,
			     const struct snmp_engine *engine)
{
	const struct load_options *options = &access->options;
	bool discover = snmp_codec_must_discover(access, engine);

	snmp_sess_init(session);
	session->isAuthoritative = SNMP_SESS_NONAUTHORITATIVE;
	session->rcvMsgMaxSize = SNMP_DATAGRAM_SIZE;
	session->version = options->user[0] ? SNMP_VERSION_3 : SNMP_VERSION_2c;
	session->community = (u_char *)options->community;
	session->community_len = strlen(options->community);
	session->contextName = (char *)"";
	session->securityModel = SNMP_SEC_MODEL_USM;
	session->securityName = (char *)options->user;
	session->securityNameLen = strlen(options->user);
	session->securityLevel = discover ? SNMP_SEC_LEVEL_NOAUTH : security_level(access);
	session->securityEngineID = (u_char *)engine->id;
	session->securityEngineIDLen = engine->id_length;
}

size_t snmp_codec_encode(const struct snmp_access *access, const struct snmp_engine *engine,
			 netsnmp_pdu *request, int32_t id, uint8_t *datagram, size_t size)
{
	netsnmp_session session;
	size_t capacity = size;
	size_t length = 0;
	u_char *buffer = malloc(capacity);

	if (!buffer)
		return 0;
	describe_session(&session, access, engine);
	request->version = session.version;
	request->reqid = id;
	request->msgid = id;
	request->msgMaxSize = SNMP_DATAGRAM_SIZE;
	request->flags |= UCD_MSG_FLAG_EXPECT_RESPONSE;
	if (snmp_codec_must_discover(access, engine))
		request->securityName = strdup("");

	struct usmUser *user = enter_engine(access, engine);

	if (snmp_build(&buffer, &capacity, &length, &session, request) || length > size)
		length = 0;
	leave_engine(user);
	/* The library builds backwards from the end of the buffer. */
	memcpy(datagram, buffer + capacity - length, length);
	free(buffer);
	return length;
}

/*
 * net-snmp 5.9 lets the v3 security parameters be 44 bytes longer than the whole message. If they
 * end past it, it reads a PDU from there with no bound at all. Zeros there are no PDU.
 */
static bool parse(netsnmp_session *session, netsnmp_pdu *pdu, const uint8_t *datagram,
		  size_t length)
{
	uint8_t *padded = calloc(2, length + 64);
	bool parsed =
		padded && !snmp_parse(NULL, session, pdu, memcpy(padded, datagram, length), length);

	free(padded);
	return parsed;
}

static bool is_answer(const netsnmp_pdu *pdu, const netsnmp_session *session, int32_t id)
{
	if (pdu->version != session->version)
		return false;
	if (pdu->version != SNMP_VERSION_3)
		return pdu->command == SNMP_MSG_RESPONSE && pdu->reqid == id;
	if (pdu->msgid != id || pdu->securityModel != SNMP_SEC_MODEL_USM ||
	    !pdu->securityEngineIDLen || pdu->securityEngineIDLen > SNMP_ENGINE_ID_SIZE)
		return false;
	return pdu->command == SNMP_MSG_REPORT ||
	       (pdu->command == SNMP_MSG_RESPONSE && pdu->reqid == id &&
		session->securityEngineIDLen && pdu->securityLevel == session->securityLevel);
}

static void learn_engine(struct snmp_engine *engine, const netsnmp_pdu *pdu)
{
	engine->id_length = pdu->securityEngineIDLen;
	memcpy(engine->id, pdu->securityEngineID, engine->id_length);
	get_enginetime(engine->id, engine->id_length, &engine->boots, &engine->time_s, FALSE);
	engine->seen_ns = units_now_ns();
}

netsnmp_pdu *snmp_codec_decode(const struct snmp_access *access, struct snmp_engine *engine,
			       int32_t id, const uint8_t *datagram, size_t length)
{
	netsnmp_session session;
	netsnmp_pdu *pdu = calloc(1, sizeof(*pdu));

	if (!pdu)
		return NULL;
	describe_session(&session, access, engine);

	struct usmUser *user = enter_engine(access, engine);
	bool good = parse(&session, pdu, datagram, length) && is_answer(pdu, &session, id);

	if (good && pdu->version == SNMP_VERSION_3)
		learn_engine(engine, pdu);
	/* Parsing enters whichever engine the datagram names. */
	if (pdu->securityEngineID && pdu->securityEngineIDLen)
		free_enginetime(pdu->securityEngineID, pdu->securityEngineIDLen);
	leave_engine(user);
	if (good)
		return pdu;
	snmp_free_pdu(pdu);
	return NULL;
}
