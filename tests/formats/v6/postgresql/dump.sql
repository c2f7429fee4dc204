CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.annotations (
    run_id character varying(200) NOT NULL,
    name text,
    tags json,
    notes text
);
CREATE TABLE public.jobs (
    id integer NOT NULL,
    run_id character varying(200) NOT NULL,
    state character varying(20) NOT NULL,
    attempt integer NOT NULL,
    times_lost integer NOT NULL,
    cancel_requested boolean NOT NULL,
    created_at double precision NOT NULL,
    heartbeat_at double precision,
    pause_requested boolean DEFAULT false NOT NULL,
    lost_in_a_row integer DEFAULT 0 NOT NULL,
    lost_at_step bigint DEFAULT '0'::bigint NOT NULL,
    sweep_id character varying(200),
    needs text DEFAULT '{}'::text NOT NULL
);
CREATE SEQUENCE public.jobs_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE TABLE public.key_choices (
    scope text NOT NULL,
    step_key text,
    return_key text
);
CREATE TABLE public.offers (
    host character varying(255) NOT NULL,
    offer character varying(1000) NOT NULL,
    seen_at double precision NOT NULL
);
CREATE TABLE public.service (
    id integer NOT NULL,
    folder_id character varying(64),
    edits bigint NOT NULL
);
CREATE TABLE public.submissions (
    idempotency_key character varying(255) NOT NULL,
    fingerprint character varying(64) NOT NULL,
    run_ids json NOT NULL
);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0005');
INSERT INTO public.annotations VALUES ('ppo-cartpole-v1-s0-efe089f6', NULL, NULL, 'kept');
INSERT INTO public.jobs VALUES (1, 'ppo-cartpole-v1-s0-efe089f6', 'finished', 1, 1, false, 1798233504.257016, 1798233507.8870103, false, 1, 40, NULL, '{"cpus":2,"memory_mb":750}');
INSERT INTO public.jobs VALUES (2, 'ppo-cartpole-v1-s1-d80e801a', 'queued', 0, 0, false, 1798233510.6299849, NULL, false, 0, 0, NULL, '{"cpus":2,"memory_mb":750}');
INSERT INTO public.service VALUES (1, '86027fc40879c86c', 0);
INSERT INTO public.submissions VALUES ('04d29493-638f-4919-b1d2-cc1a6064bfe7', '914320522d995eeb334052459184777a7e33aec22a578af5069fa86a6fbed235', '["ppo-cartpole-v1-s0-efe089f6"]');
INSERT INTO public.submissions VALUES ('4baef74b-f6a0-4fcc-a414-ce7fc88c0e0f', '2b10de5e4e6d58d47f1922400aaf1ab9ff92f5afbb4b3681ef8dfe0c545fae71', '["ppo-cartpole-v1-s1-d80e801a"]');
SELECT pg_catalog.setval('public.jobs_id_seq', 3, false);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.annotations
    ADD CONSTRAINT annotations_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.key_choices
    ADD CONSTRAINT key_choices_pkey PRIMARY KEY (scope);
ALTER TABLE ONLY public.offers
    ADD CONSTRAINT offers_pkey PRIMARY KEY (host, offer);
ALTER TABLE ONLY public.service
    ADD CONSTRAINT service_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT submissions_pkey PRIMARY KEY (idempotency_key);
CREATE INDEX ix_jobs_queue ON public.jobs USING btree (state, id);
CREATE INDEX ix_jobs_run_id ON public.jobs USING btree (run_id);
CREATE INDEX ix_jobs_state ON public.jobs USING btree (state);
CREATE INDEX ix_jobs_sweep_id ON public.jobs USING btree (sweep_id);
