create table products (
    id    bigint primary key,
    name  text   not null,
    cents bigint not null
);

-- PostgreSQL delivers a notification when its transaction commits, and never if it rolls back.
create function announce_product() returns trigger language plpgsql as $$
begin
    if tg_op = 'TRUNCATE' then
        perform pg_notify('products', 'all');
    end if;
    if tg_op in ('UPDATE', 'DELETE') then
        perform pg_notify('products', old.id::text);
    end if;
    if tg_op in ('INSERT', 'UPDATE') then -- an insert ends a remembered not-found
        perform pg_notify('products', new.id::text);
    end if;
    return null;
end $$;

create trigger announce_row after insert or update or delete on products
    for each row execute function announce_product();
create trigger announce_all after truncate on products
    execute function announce_product();
