CREATE TABLE prices (
  article bigint PRIMARY KEY,
  price numeric NOT NULL
);
