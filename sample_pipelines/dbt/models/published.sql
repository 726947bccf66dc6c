-- Readers use this table. It keeps its last rows when a test of the decisions fails.
select * from {{ ref('decisions') }}
