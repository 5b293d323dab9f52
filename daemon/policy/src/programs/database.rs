//! Commands on a database: those by which frameworks empty one, and those that only read one.

use approvald_base::places::path::file_name;

use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::permission::Permission;
use crate::programs::network::is_loopback;

const REDIS_PORT: u16 = 6379;
const REDIS_READS: &str = "dbsize exists get hexists hget hgetall hkeys hlen hmget hscan hvals info \
    keys lindex llen lrange mget ping pttl scan scard sismember smembers sscan strlen ttl type xlen \
    xrange zcard zrange zscore";

/// Words that empty a database wherever they stand among a command's arguments.
const TASKS: &[&str] = &[
    "db:drop",
    "db:drop:all",
    "db:migrate:reset",
    "db:migrate:undo:all",
    "db:purge",
    "db:reset",
    "db:schema:load",
    "db:seed:replant",
    "db:structure:load",
    "db:truncate_all",
    "db:wipe",
    "doctrine:database:drop",
    "doctrine:schema:drop",
    "ecto.drop",
    "ecto.reset",
    "migrate:fresh",
    "migrate:refresh",
    "migrate:reset",
    "migration:fresh",
    "reset_db",
    "schema:drop",
];
/// Programs, each with the words after it that do so.
const SUBCOMMANDS: &[(&str, &[&str])] = &[
    ("alembic", &["downgrade", "base"]),
    ("dbmate", &["drop"]),
    ("diesel", &["database", "reset"]),
    ("django-admin", &["flush"]),
    ("ef", &["database", "drop"]),
    ("flyway", &["clean"]),
    ("knex", &["migrate:rollback", "--all"]),
    ("liquibase", &["dropAll"]),
    ("liquibase", &["drop-all"]),
    ("manage.py", &["flush"]),
    ("prisma", &["db", "push", "--accept-data-loss"]),
    ("prisma", &["db", "push", "--force-reset"]),
    ("prisma", &["migrate", "reset"]),
    ("sqlx", &["database", "drop"]),
    ("sqlx", &["database", "reset"]),
    ("supabase", &["db", "reset"]),
];

/// Adds that the code which `argv` starts empties a database, if its words say so. No snapshot
/// holds a database, and the sandbox may have a way to one.
pub(crate) fn check_reset(analysis: &mut Analysis<'_>, argv: &[Arg]) {
    let starts_reset = |at: usize| {
        let program = file_name(&argv[at].text).split('@').next().unwrap_or_default();
        let is_given = |word: &&str| argv[at + 1..].iter().any(|arg| arg.is(word));
        SUBCOMMANDS.iter().any(|(name, words)| *name == program && words.iter().all(is_given))
    };
    let is_reset = argv.iter().any(|arg| TASKS.contains(&arg.text.as_str()))
        || (0..argv.len()).any(starts_reset);
    if is_reset && !argv.iter().any(|arg| arg.is("--help")) {
        analysis.say(Cause::Destructive, "It empties a database, which undo cannot bring back.");
    }
}

/// The permission for a port of this machine, if the call only reads from the Redis there.
pub(crate) fn port_permission(call: &Call<'_>, argv: &[Arg]) -> Option<Permission> {
    let command = call.operands.first()?.text.to_ascii_lowercase();
    let only_reads = matches!(call.name.as_str(), "redis-cli" | "valkey-cli")
        && REDIS_READS.split_whitespace().any(|known| known == command)
        && call.values("-h").all(|host| is_loopback(&host.text))
        && call.unexplained.is_none()
        && argv.iter().all(|word| word.literal().is_some());
    let port = call.value("-p").map_or(Some(REDIS_PORT), |port| port.text.parse().ok())?;
    (only_reads && port != 0).then_some(Permission::Port(port))
}
